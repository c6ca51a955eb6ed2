find_package(GTest REQUIRED)
include(GoogleTest)

quilt_target_types(targets ${QUILT_PLATFORM} ${QUILT_TARGETS})
string(COMPARE NOTEQUAL ${QUILT_PLATFORM} sim on_gpu)
configure_file(support/platform.hpp.in support/platform.hpp @ONLY)

set(sources
    arguments_test.cpp
    atoms_test.cpp
    checkpoints_test.cpp
    ck_cases_test.cpp
    ck_defects_test.cpp
    composition_test.cpp
    faults_test.cpp
    four_bit_test.cpp
    fused_test.cpp
    grouped_gemm_test.cpp
    host_tools_test.cpp
    interfaces_test.cpp
    moe_test.cpp
    numbers_test.cpp
    partitioner_test.cpp
    presets_test.cpp
    routing_test.cpp
    stream_k_test.cpp
    support/experiment.cpp
    support/fused_case.cpp
    transpose_test.cpp)
if(on_gpu)
  list(APPEND sources graph_test.cpp)
else()
  list(APPEND sources simulator_test.cpp)
endif()

# Adds to the list `name` a file with every `count`-th kernel of a range.
macro(shard name index first end count)
  file(CONFIGURE OUTPUT ${name}_${index}.cpp CONTENT "#include \"support/kernels.hpp\"
namespace quilt::test {
[[maybe_unused]] static const bool kRegistered = RegisterShard<${first} + ${index}, ${end}, ${count}>();
}  // namespace quilt::test
")
  list(APPEND ${name} ${CMAKE_CURRENT_BINARY_DIR}/${name}_${index}.cpp)
endmacro()

math(EXPR last_shard "${QUILT_SHARDS} - 1")
foreach(shard RANGE ${last_shard})
  shard(kernels ${shard} 0 kFirstPreset ${QUILT_SHARDS})
endforeach()
foreach(shard RANGE 1)
  shard(presets ${shard} kFirstPreset kSubjectCount 2)
endforeach()

if(NOT on_gpu)
  add_compile_options(-O1)  # simulated tests take longer to compile than to run
endif()
include_directories(. ${CMAKE_CURRENT_BINARY_DIR})
add_library(quilt_test_kernels OBJECT)
quilt_kernel_sources(quilt_test_kernels ${QUILT_PLATFORM} ${kernels})
target_link_libraries(quilt_test_kernels PRIVATE GTest::gtest)

add_executable(quilt_test)
quilt_kernel_sources(quilt_test ${QUILT_PLATFORM} ${sources} ${presets})
target_link_libraries(quilt_test PRIVATE quilt_test_kernels GTest::gmock_main)
gtest_discover_tests(quilt_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 120 NO_PRETTY_TYPES PROPERTIES TIMEOUT 300)

if(NOT on_gpu)
  add_subdirectory(refusals)
  foreach(how installed fetched)
    add_test(NAME Packaging.${how} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/packaging.sh ${how})
  endforeach()
endif()
