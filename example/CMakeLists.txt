list(GET QUILT_TARGETS 0 chip)
quilt_target_types(target ${QUILT_PLATFORM} ${chip})
set(targets ${target})  # the simulator is whichever chip is named first
if(NOT QUILT_PLATFORM STREQUAL sim)
  quilt_target_types(targets ${QUILT_PLATFORM} ${QUILT_TARGETS})
endif()
add_compile_definitions("QUILT_EXAMPLE_TARGET=${target}" "QUILT_EXAMPLE_TARGETS=${targets}")
include_directories(.)

foreach(name fused_moe int4_k_slicing minimal own_operation own_partitioner presets)
  add_executable(${name})
  quilt_kernel_sources(${name} ${QUILT_PLATFORM} ${name}.cpp)
  add_test(NAME Example.${name} COMMAND ${name})
  set_tests_properties(Example.${name} PROPERTIES SKIP_REGULAR_EXPRESSION "the kernel is for|was not compiled for")
endforeach()

# It is a project of its own, and is listed here for clang-tidy and for editors.
add_executable(standalone EXCLUDE_FROM_ALL)
quilt_kernel_sources(standalone ${QUILT_PLATFORM} standalone/main.cpp)

add_executable(grouped_gemm)
quilt_kernel_sources(grouped_gemm ${QUILT_PLATFORM} grouped_gemm/flags.cpp grouped_gemm/main.cpp)
include(grouped_gemm/variants.cmake)

function(example_test name expected)
  add_test(NAME Example.${name} COMMAND grouped_gemm ${ARGN})
  set_tests_properties(Example.${name} PROPERTIES PASS_REGULAR_EXPRESSION "(^|\n)${expected}[^\n]*\n$"
                                                  SKIP_REGULAR_EXPRESSION "this kernel is not built in")
endfunction()

example_test(Default verified)
example_test(Ragged verified -Ms=0,1,130 -Ns=64,33,200 -Ks=128,0,400 -quant_mode=abquant)
example_test(Strides verified --Ms 5,9 --Ks 130 -stride_As=160 -stride_Cs=300,0 -stride_AQs=7 -persistent=0 -init=1)
example_test(Bf16 verified -prec=bf16 -group_count=3)
example_test(ShortStride "error: group 1: stride_A .96. is less than K .128." -Ms=1,2 -Ks=128 -stride_As=0,96)
example_test(ShortList "error: -Ns .1,2. must hold one number, or one for each of the 3 groups" -Ms=1,2,3 -Ns=1,2)
example_test(NotANumber "error: -Ms .1,x. must hold whole numbers" -Ms=1,x)
example_test(TooLarge "error: Ms, Ns and Ks come to more than" -Ms=1000000000 -Ns=1000000000)
example_test(UnknownChoice "error: -prec .fp4. must be one of" -prec=fp4)
example_test(UnknownFlag "error: -rows=3 is not a flag" -rows=3)

set(pipelines mem compv3 compv4)
if(sm_90a IN_LIST QUILT_TARGETS)
  list(APPEND pipelines specialized)
endif()
foreach(pipeline IN LISTS pipelines)
  foreach(mode tensor rowcol aquant bquant abquant)
    foreach(k_batch 1 3)
      example_test(${pipeline}_${mode}_${k_batch} verified -pipeline=${pipeline} -quant_mode=${mode} -kbatch=${k_batch}
                   -Ms=1,17,129,0,5,64 -Ns=40,130,64,8,257,16 -Ks=128,256,384,128,528,1152)
    endforeach()
  endforeach()
endforeach()
