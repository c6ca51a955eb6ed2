# How the project's own examples and tests are compiled. None of this reaches the library's users.

message(STATUS "Quilt platform: ${QUILT_PLATFORM}")

set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
# Long lists of kernels are spread over this many files: enough to keep the cores busy, and no more, because each
# file also compiles the host side. For AMD it also reads the headers once for each chip.
if(NOT QUILT_SHARDS)
  cmake_host_system_information(RESULT QUILT_SHARDS QUERY NUMBER_OF_LOGICAL_CORES)
endif()
set(warnings -Wall -Wextra -Wshadow)

add_library(quilt_platform_sim INTERFACE)
target_link_libraries(quilt_platform_sim INTERFACE $<TARGET_NAME_IF_EXISTS:quilt::sim>)
target_compile_options(quilt_platform_sim INTERFACE ${warnings})
if(CMAKE_CXX_COMPILER MATCHES "hipcc$")
  target_compile_options(quilt_platform_sim INTERFACE -xc++)
endif()

if(QUILT_PLATFORM STREQUAL sim)
  set(QUILT_TARGETS ${QUILT_AMD_CHIPS} sm_90a)
  if(NOT TARGET quilt::sim)
    message(FATAL_ERROR "The simulator needs Boost.Context (on Debian, libboost-context-dev)")
  endif()
elseif(QUILT_PLATFORM STREQUAL amd)
  # CMAKE_CXX_COMPILER is hipcc or clang++.
  set(QUILT_TARGETS ${QUILT_AMD_TARGETS})
  find_package(hip CONFIG REQUIRED PATHS $ENV{ROCM_PATH} /opt/rocm)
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

# Sets `out` to the C++ types, between commas, of the chips in ARGN on `platform`.
function(quilt_target_types out platform)
  list(TRANSFORM ARGN REPLACE gfx quilt::Gfx OUTPUT_VARIABLE types)
  list(TRANSFORM types REPLACE sm_90a quilt::Sm90)
  if(platform STREQUAL sim)
    list(TRANSFORM types REPLACE "(.+)" "quilt::Simulated<\\1>")
  endif()
  list(JOIN types "," types)
  set(${out} ${types} PARENT_SCOPE)
endfunction()
