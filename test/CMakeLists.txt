find_package(GTest REQUIRED)
include(GoogleTest)

quilt_target_types(targets ${QUILT_PLATFORM} ${QUILT_TARGETS})
string(COMPARE NOTEQUAL ${QUILT_PLATFORM} sim on_gpu)
configure_file(support/platform.hpp.in support/platform.hpp @ONLY)

set(sources
    arguments_test.cpp
    atoms_test.cpp
    ck_cases_test.cpp
    ck_defects_test.cpp
    composition_test.cpp
    faults_test.cpp
    grouped_gemm_test.cpp
    host_tools_test.cpp
    interfaces_test.cpp
    numbers_test.cpp
    partitioner_test.cpp
    presets_test.cpp
    support/experiment.cpp
    transpose_test.cpp)
if(on_gpu)
  list(APPEND sources graph_test.cpp)
else()
  list(APPEND sources simulator_test.cpp)
endif()

math(EXPR last_shard "${QUILT_SHARDS} - 1")
foreach(shard RANGE ${last_shard})
  file(CONFIGURE OUTPUT kernels_${shard}.cpp CONTENT [=[
#include "support/kernels.hpp"

[[maybe_unused]] static const bool kRegistered = quilt::test::RegisterShard<@shard@, @QUILT_SHARDS@>();
]=])
  list(APPEND shards ${CMAKE_CURRENT_BINARY_DIR}/kernels_${shard}.cpp)
endforeach()

include_directories(. ${CMAKE_CURRENT_BINARY_DIR})
add_library(quilt_test_kernels OBJECT)
quilt_kernel_sources(quilt_test_kernels ${QUILT_PLATFORM} ${shards})
target_link_libraries(quilt_test_kernels PRIVATE GTest::gtest)

add_executable(quilt_test)
quilt_kernel_sources(quilt_test ${QUILT_PLATFORM} ${sources})
target_link_libraries(quilt_test PRIVATE quilt_test_kernels GTest::gmock_main)
gtest_discover_tests(quilt_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 120 NO_PRETTY_TYPES PROPERTIES TIMEOUT 300)

if(NOT on_gpu)
  add_subdirectory(refusals)
endif()
