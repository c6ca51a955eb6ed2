# How the project's own examples, tests and Python package are compiled. None of this reaches the library's users.

set(QUILT_PLATFORM auto CACHE STRING "Where kernels run: sim, amd, nvidia, or auto for nvidia if there is an sm_90 GPU")
set(QUILT_AMD_TARGETS gfx942 gfx90a gfx1201 CACHE STRING "The chips of the amd platform")

if(QUILT_PLATFORM STREQUAL auto)
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader OUTPUT_VARIABLE gpus ERROR_QUIET)
  find_program(QUILT_NVCC nvcc)
  if(gpus MATCHES "9\\.0" AND QUILT_NVCC)
    set(QUILT_PLATFORM nvidia)
  else()
    set(QUILT_PLATFORM sim)
  endif()
endif()
message(STATUS "Quilt platform: ${QUILT_PLATFORM}")

set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
# Long lists of kernels are spread over this many files: enough to keep the cores busy, and no more, because each
# file also compiles the host side.
cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
math(EXPR QUILT_SHARDS "${cores} + 4")
set(warnings -Wall -Wextra -Wshadow)

add_library(quilt_platform_sim INTERFACE)
target_link_libraries(quilt_platform_sim INTERFACE quilt::sim)
target_compile_options(quilt_platform_sim INTERFACE ${warnings})

if(QUILT_PLATFORM STREQUAL sim)
  set(QUILT_TARGETS gfx942 gfx90a gfx1201 sm_90a)
  find_package(Boost CONFIG REQUIRED COMPONENTS context)
elseif(QUILT_PLATFORM STREQUAL amd)
  # CMAKE_CXX_COMPILER is hipcc or clang++.
  set(QUILT_TARGETS ${QUILT_AMD_TARGETS})
  find_package(hip CONFIG REQUIRED)
  list(TRANSFORM QUILT_TARGETS PREPEND --offload-arch= OUTPUT_VARIABLE architectures)
  add_library(quilt_platform_amd INTERFACE)
  target_link_libraries(quilt_platform_amd INTERFACE quilt::quilt hip::host)
  target_compile_options(quilt_platform_amd INTERFACE -xhip ${architectures} ${warnings})
  if(hip_VERSION VERSION_LESS 6 AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 22)
    target_compile_options(quilt_platform_amd INTERFACE --rocm-path=/usr -nogpulib
                           "SHELL:-include ${CMAKE_CURRENT_LIST_DIR}/old_hip_headers.h")
  elseif(CMAKE_CXX_COMPILER MATCHES "hipcc$")
    target_link_options(quilt_platform_amd INTERFACE ${architectures})  # or hipcc looks for a GPU
  endif()
elseif(QUILT_PLATFORM STREQUAL nvidia)
  set(QUILT_TARGETS sm_90a)
  set(CMAKE_CUDA_ARCHITECTURES OFF)
  enable_language(CUDA)
  add_library(quilt_platform_nvidia INTERFACE)
  target_link_libraries(quilt_platform_nvidia INTERFACE quilt::quilt)
  target_compile_options(quilt_platform_nvidia INTERFACE
                         "$<$<COMPILE_LANGUAGE:CUDA>:-std=c++20;-gencode=arch=compute_90a,code=sm_90a>")
else()
  message(FATAL_ERROR "QUILT_PLATFORM (${QUILT_PLATFORM}) must be auto, sim, amd or nvidia")
endif()

# Compiles `sources`, which contain kernels, into `target` for `platform`.
function(quilt_kernel_sources target platform)
  target_sources(${target} PRIVATE ${ARGN})
  target_link_libraries(${target} PRIVATE quilt_platform_${platform})
  if(platform STREQUAL nvidia)
    set_source_files_properties(${ARGN} PROPERTIES LANGUAGE CUDA)
  endif()
endfunction()

# Sets `out` to the C++ type of the chip `name` on `platform`.
function(quilt_target_type out platform name)
  string(REPLACE gfx quilt::Gfx type ${name})
  string(REPLACE sm_90a quilt::Sm90 type ${type})
  if(platform STREQUAL sim)
    set(type "quilt::Simulated<${type}>")
  endif()
  set(${out} ${type} PARENT_SCOPE)
endfunction()
