# One shared library for each back end, with one exported function for each input type, scale mode and output type.

function(quilt_backend name platform ocp_chips fnuz_chips)
  add_library(${name} MODULE)
  target_include_directories(${name} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  set_target_properties(${name} PROPERTIES CXX_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden)
  install(TARGETS ${name} LIBRARY DESTINATION quilt_gemm)

  # A GPU's kernels take long, so each type of output gets a file. The simulator's would spend more on the headers.
  set(files "QUILT_KERNEL_AND_LAYER(Bf16)" "QUILT_KERNEL_AND_LAYER(Fp16)" "QUILT_KERNEL(Float32, float)")
  if(platform STREQUAL sim)
    list(JOIN files "\n" files)
  endif()

  set(kinds Fp16/NoQuant Bf16/NoQuant Fp8Ocp/TensorQuant Fp8Ocp/RowColQuant Fp8Ocp/ABQuantGrouped
            Fp8Fnuz/TensorQuant Fp8Fnuz/RowColQuant Fp8Fnuz/ABQuantGrouped
            Fp16/Int4By32 Fp16/Int4By128 Fp16/Mxfp4 Bf16/Int4By32 Bf16/Int4By128 Bf16/Mxfp4)
  foreach(kind IN LISTS kinds)
    cmake_path(GET kind PARENT_PATH input)
    cmake_path(GET kind FILENAME quant)
    if(input STREQUAL Fp8Fnuz)
      quilt_target_types(targets ${platform} ${fnuz_chips})
    else()
      quilt_target_types(targets ${platform} ${ocp_chips})
    endif()
    if(quant STREQUAL Int4By32)  # serves every block and type of scale
      set(weight Int4)
      set(scales "{{}, {1, 32, DataType::kFloat32}}")
    elseif(quant STREQUAL Int4By128)
      set(weight Int4)
      set(scales "{{}, {1, 128, DataType::kFp16}}")
    elseif(quant STREQUAL Mxfp4)
      set(weight Fp4)
      set(scales QuantType::BQuantMx)
    else()
      set(weight ${input})
      set(scales QuantType::${quant})
    endif()
    foreach(exports IN LISTS files)
      string(REGEX MATCH "[A-Z][a-z]+[0-9]+" output "${exports}")
      set(file ${name}_${input}_${quant}_${output})
      configure_file(instance.cpp.in ${file}.cpp @ONLY)
      quilt_kernel_sources(${name} ${platform} ${CMAKE_CURRENT_BINARY_DIR}/${file}.cpp)
    endforeach()
  endforeach()
  quilt_target_types(targets ${platform} ${ocp_chips})
  set(chips ${ocp_chips} ${fnuz_chips})
  list(REMOVE_DUPLICATES chips)
  configure_file(reorder.cpp.in ${name}_reorder.cpp @ONLY)
  quilt_kernel_sources(${name} ${platform} ${CMAKE_CURRENT_BINARY_DIR}/${name}_reorder.cpp)
endfunction()

# Without Boost a GPU is still served, and with neither the packers are.
if(TARGET quilt::sim)
  quilt_backend(quilt_cpu sim gfx1201 gfx942)
  target_compile_options(quilt_cpu PRIVATE -O1)  # more adds minutes to an installation
  target_precompile_headers(quilt_cpu PRIVATE <quilt/quilt.hpp>)
else()
  message(WARNING "Boost.Context was not found, so CPU tensors will be refused")
endif()
# PyTorch calls a ROCm device "cuda" too.
if(NOT QUILT_PLATFORM STREQUAL sim)
  quilt_backend(quilt_cuda ${QUILT_PLATFORM} "${QUILT_TARGETS}" "${QUILT_TARGETS}")
endif()
