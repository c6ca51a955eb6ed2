cmake_minimum_required(VERSION 3.25)
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  include(cmake/detect.cmake)
endif()
project(quilt VERSION 0.1.0 LANGUAGES CXX DESCRIPTION "Grouped, quantized matrix multiplication for HIP")

# The library: headers, compiled by whatever builds the user's HIP code.
add_library(quilt INTERFACE)
add_library(quilt::quilt ALIAS quilt)
target_include_directories(quilt INTERFACE ${PROJECT_SOURCE_DIR}/include)
target_compile_features(quilt INTERFACE cxx_std_20)
target_compile_options(quilt INTERFACE $<$<COMPILE_LANG_AND_ID:CUDA,NVIDIA>:--expt-relaxed-constexpr>)

# The same headers for a host compiler, with what the simulator needs.
find_package(Boost CONFIG QUIET COMPONENTS context)
if(TARGET Boost::context)
  add_library(quilt_sim INTERFACE)
  add_library(quilt::sim ALIAS quilt_sim)
  target_link_libraries(quilt_sim INTERFACE quilt::quilt Boost::context)
  target_compile_options(quilt_sim INTERFACE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-psabi>)  # a note about GCC 4.6
endif()

if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

include(cmake/platform.cmake)
if(SKBUILD)
  add_subdirectory(python/native)
  return()
endif()

option(BUILD_TESTING "Build the examples and the tests" ON)
if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(example)
  if(QUILT_PLATFORM STREQUAL amd AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
    message(STATUS "Only the examples are built: GoogleTest's header crashes this compiler in C++20")
  else()
    add_subdirectory(test)
  endif()
endif()
