# The flags of grouped_gemm combine into thousands of kernels, so only some are built in.

set(QUILT_EXAMPLE_VARIANTS "" CACHE STRING "Further kernels for grouped_gemm, as named by its -print_variant")

# Sets `out` to the call that registers the variant `key`.
function(variant_call out key)
  set(spellings
      mem=kMem compv3=kCompV3 compv4=kCompV4 pingpong=kPingPong specialized=kSpecialized
      intrawave=kIntrawave interwave=kInterwave
      fp8=quilt::Fp8<T> bf8=quilt::Bf8<T> fp16=quilt::Fp16 bf16=quilt::Bf16 int8=std::int8_t int32=std::int32_t
      float32=float none=NoQuant tensor=TensorQuant rowcol=RowColQuant aquant=AQuantGrouped bquant=BQuantGrouped
      abquant=ABQuantGrouped R=quilt::Layout::kRowMajor C=quilt::Layout::kColumnMajor)
  string(REGEX REPLACE "^([^-]+-[^-]+-[^-]+)-([a-z]+[0-9]+)-" "\\1-\\2\\2-" words ${key})  # A and B have one type
  string(REGEX REPLACE "-([a-z]+[0-9]+)([a-z]+[0-9]+)-(.*)-(.)(.)(.)$" "-\\1-\\2-\\3-\\4-\\5-\\6" words ${words})
  string(REPLACE - ";" words ${words})
  foreach(spelling IN LISTS spellings)
    string(REPLACE = ";" spelling ${spelling})
    list(POP_FRONT spelling flag)
    list(TRANSFORM words REPLACE "^${flag}$" ${spelling})
  endforeach()
  list(POP_FRONT words chip pipe scheduler a b c quant)
  list(JOIN words ", " layouts)
  if(NOT chip IN_LIST QUILT_TARGETS)
    message(FATAL_ERROR "${key}: this build's targets are ${QUILT_TARGETS}")
  endif()
  quilt_target_types(target ${QUILT_PLATFORM} ${chip})
  string(REPLACE <T> <${target}> types "${a}, ${b}, ${c}")
  set(${out} "example::Register<${target}, example::Pipe::${pipe}, quilt::Scheduler::${scheduler}, ${types},
                      quilt::QuantType::${quant}, ${layouts}>(\"${key}\")" PARENT_SCOPE)
endfunction()

# Compiles the variants in ARGN as one file of `program`.
function(add_variants program name)
  set(calls "")
  foreach(key IN LISTS ARGN)
    variant_call(call ${key})
    string(APPEND calls "    ${call} &&\n")
  endforeach()
  file(CONFIGURE OUTPUT variants/${name}.cpp @ONLY
       CONTENT "#include \"grouped_gemm/variant.hpp\"\n\n[[maybe_unused]] static const bool kRegistered =\n@calls@    true;\n")
  quilt_kernel_sources(${program} ${QUILT_PLATFORM} ${CMAKE_CURRENT_BINARY_DIR}/variants/${name}.cpp)
endfunction()

# Block-scaled FP8 with the pipelines of every target. On the first, and for the specialised one, also the other modes.
list(GET QUILT_TARGETS 0 first_chip)
set(shard 0)
foreach(chip IN LISTS QUILT_TARGETS)
  foreach(pipeline mem compv3 compv4 pingpong specialized)
    if((pipeline STREQUAL specialized AND NOT chip STREQUAL sm_90a) OR (pipeline STREQUAL pingpong AND NOT chip MATCHES "gfx9[45]"))
      continue()
    endif()
    set(keys fp8-bf16-abquant)
    if((chip STREQUAL first_chip AND NOT pipeline STREQUAL pingpong) OR pipeline STREQUAL specialized)
      list(APPEND keys fp8-bf16-tensor fp8-bf16-rowcol fp8-bf16-aquant fp8-bf16-bquant)
    endif()
    if(pipeline STREQUAL specialized OR (chip STREQUAL first_chip AND pipeline STREQUAL compv3))
      list(APPEND keys fp16-fp16-none bf16-bf16-none)
    endif()
    list(TRANSFORM keys REPLACE "(.+)" "${chip}-${pipeline}-intrawave-\\1-RCR")
    foreach(key IN LISTS keys)
      math(EXPR shard "(${shard} + 1) % ${QUILT_SHARDS}")
      list(APPEND keys_${shard} ${key})
    endforeach()
  endforeach()
endforeach()
foreach(shard RANGE ${QUILT_SHARDS})
  if(keys_${shard})
    add_variants(grouped_gemm shard_${shard} ${keys_${shard}})
  endif()
endforeach()

foreach(key IN LISTS QUILT_EXAMPLE_VARIANTS)
  add_variants(grouped_gemm ${key} ${key})
  add_variants(grouped_gemm_chosen ${key} ${key})
endforeach()
