find_package(GTest REQUIRED)
include(GoogleTest)

set(targets "")
foreach(chip IN LISTS QUILT_TARGETS)
  quilt_target_type(type ${QUILT_PLATFORM} ${chip})
  list(APPEND targets ${type})
endforeach()
list(JOIN targets ", " targets)
string(COMPARE NOTEQUAL ${QUILT_PLATFORM} sim on_gpu)
configure_file(support/platform.hpp.in support/platform.hpp @ONLY)

set(sources
    arguments_test.cpp
    ck_cases_test.cpp
    ck_defects_test.cpp
    composition_test.cpp
    faults_test.cpp
    grouped_gemm_test.cpp
    host_tools_test.cpp
    interfaces_test.cpp
    numbers_test.cpp
    partitioner_test.cpp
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
  list(APPEND sources ${CMAKE_CURRENT_BINARY_DIR}/kernels_${shard}.cpp)
endforeach()

add_executable(quilt_test)
quilt_kernel_sources(quilt_test ${QUILT_PLATFORM} ${sources})
target_include_directories(quilt_test PRIVATE . ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(quilt_test PRIVATE GTest::gmock_main)
gtest_discover_tests(quilt_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 120 NO_PRETTY_TYPES PROPERTIES TIMEOUT 300)

if(NOT on_gpu)
  add_subdirectory(refusals)
endif()
