# Impossible kernels fail to compile, with one error that says what to change.

# AMD's compilers are clang, which recovers from an error differently, so the first tests run under it too if it is there.
find_program(QUILT_CLANG clang++-22)
set(compilers ${CMAKE_CXX_COMPILER})
if(QUILT_CLANG AND NOT QUILT_CLANG STREQUAL CMAKE_CXX_COMPILER)
  list(APPEND compilers ${QUILT_CLANG})
endif()

# Reading the headers would take most of each test's time, so each compiler does that once.
set(flags -std=c++20 -I${PROJECT_SOURCE_DIR}/include)
foreach(compiler IN LISTS compilers)
  cmake_path(GET compiler FILENAME suffix)
  file(CONFIGURE OUTPUT ${suffix}.hpp CONTENT "#include <quilt/quilt.hpp>\n")
  add_test(NAME Refusal.Headers.${suffix} COMMAND ${compiler} ${flags} -xc++-header ${suffix}.hpp -o ${suffix}.hpp.gch)
  set_tests_properties(Refusal.Headers.${suffix} PROPERTIES FIXTURES_SETUP ${suffix})
endforeach()

function(refusal name message)
  foreach(compiler IN LISTS compilers)
    cmake_path(GET compiler FILENAME suffix)
    add_test(NAME Refusal.${name}.${suffix}
             COMMAND ${compiler} ${flags} -fsyntax-only -include ${suffix}.hpp ${ARGN} ${CMAKE_CURRENT_SOURCE_DIR}/kernel.cpp)
    set_tests_properties(Refusal.${name}.${suffix} PROPERTIES PASS_REGULAR_EXPRESSION "error: static[^\n]*${message}"
                                                              FAIL_REGULAR_EXPRESSION "error: .*error: "
                                                              FIXTURES_REQUIRED ${suffix})
  endforeach()
endfunction()

refusal(TooMuchLds "more LDS than the target has" "-DBLOCK=256,128,128" -DPIPELINE=CompV4Pipeline)
refusal(WrongFp8 "the other flavour of FP8" -DA_TYPE=Fp8Ocp -DB_TYPE=Fp8Ocp)
refusal(NoWaves "waves must be" "-DWAVES=0,2,1")
refusal(OddScaleBlock "scale blocks span 32, 64, 128" "-DQUANT={.a={1,48}}")
refusal(SpecializedOnAmd "which only Sm90 has" -DPIPELINE=WarpSpecializedPipeline)
refusal(GatedWithoutFusion "needs FusedEpilogue" -DOPTIONS=.gated=true)
refusal(GpuWithoutItsCompiler "this compiler cannot build for this GPU" -DTARGET=Gfx942)
refusal(PartitionerWithNoOrder "a partitioner needs TileIndex GetOutputTileIndex" -DPARTITIONER=NoOrder)
refusal(PipelineWithNoLoop "a pipeline needs a static Run" -DPIPELINE=NoLoop)
refusal(EpilogueWithNoStore "an epilogue needs a static Store" "-DEPILOGUE=EpilogueBase<Problem>")
refusal(OperationWithNoResult "an operation needs one call operator" "-DEPILOGUE=CShuffleEpilogue<Problem,NoResult>")
refusal(FormatWithNoValues "a weight format needs" -DB_TYPE=NoValues)

set(compilers ${CMAKE_CXX_COMPILER})
refusal(PartitionerWithNoBase "the base TileGrid" -DPARTITIONER=NoBase)
refusal(PipelineWithNoBase "the base PipelineBase" -DPIPELINE=NoBase)
refusal(EpilogueWithNoBase "the base EpilogueBase" "-DEPILOGUE=NoBase<Problem>")
refusal(FormatWithInexactValues "holds exactly" -DB_TYPE=Thirds)
refusal(MismatchedTypes "A and B must have one type" -DB_TYPE=Fp16)
refusal(ByteOutput "C must be bf16, fp16 or float" -DC_TYPE=Fp8Fnuz)
refusal(ScaledIntegers "scaled results are not integers" -DA_TYPE=int8_t -DB_TYPE=int8_t -DC_TYPE=int32_t)
refusal(UnevenWaves "must be a multiple of 16" "-DBLOCK=48,128,128")
refusal(UnevenHeights "heights.step must be" "-DHEIGHTS=48,48")
refusal(OddStep "must be a power of two" "-DBLOCK=128,128,96")
refusal(StraddledScale "may straddle" "-DBLOCK=128,96,128")
refusal(SparseFp8 "sparse_a needs a row-major fp16 or bf16 A" -DOPTIONS=.sparse_a=true)
refusal(PreshuffledMixed "preshuffled_b needs A and B of one type" -DA_TYPE=Fp16 -DOPTIONS=.preshuffled_b=true)
refusal(Int4ByInt4 "A and B must have one type" -DA_TYPE=Int4 -DB_TYPE=Int4)
refusal(TransposedInt4 "must have K contiguous" -DB_TYPE=Int4 -DOPTIONS=.b_layout=Layout::kRowMajor)
refusal(ThinSlices "each needs 32 or more" "-DBLOCK=32,32,128" "-DWAVES=1,1,8")
refusal(StreamKWithoutSplitK "needs split_k on" -DPARTITIONER=StreamKTilePartitioner -DOPTIONS=.split_k=false)
refusal(OddPingPong "an even number of waves" -DPIPELINE=PingPongPipeline "-DBLOCK=48,64,128" "-DWAVES=3,1,1")
refusal(SpecializedTransposed "only if both operands have 16 bits" -DPIPELINE=WarpSpecializedPipeline
        "-DTARGET=Simulated<Sm90>" -DOPTIONS=.a_layout=Layout::kColumnMajor)
refusal(SpecializedShape "needs 4 or 8 waves" -DPIPELINE=WarpSpecializedPipeline "-DTARGET=Simulated<Sm90>" "-DWAVES=1,2,1")
refusal(UnalignedInt4 "a narrower B only by TMA" -DPIPELINE=WarpSpecializedPipeline "-DTARGET=Simulated<Sm90>" -DA_TYPE=Bf16
        -DB_TYPE=Int4 "-DWAVES=2,4,1" -DQUANT={} -DOPTIONS=.aligned=false)
