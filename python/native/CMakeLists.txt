# One shared library for each back end, with one exported function for each input type, scale mode and output type.

function(quilt_backend name platform ocp_chips fnuz_chips)
  add_library(${name} MODULE)
  target_include_directories(${name} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  set_target_properties(${name} PROPERTIES CXX_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden)
  install(TARGETS ${name} LIBRARY DESTINATION quilt_gemm)

  set(kinds Fp16/NoQuant Bf16/NoQuant Fp8Ocp/TensorQuant Fp8Ocp/RowColQuant Fp8Ocp/ABQuantGrouped
            Fp8Fnuz/TensorQuant Fp8Fnuz/RowColQuant Fp8Fnuz/ABQuantGrouped)
  foreach(kind IN LISTS kinds)
    cmake_path(GET kind PARENT_PATH input)
    cmake_path(GET kind FILENAME quant)
    if(input STREQUAL Fp8Fnuz)
      quilt_target_types(targets ${platform} ${fnuz_chips})
    else()
      quilt_target_types(targets ${platform} ${ocp_chips})
    endif()
    configure_file(instance.cpp.in ${name}_${input}_${quant}.cpp @ONLY)
    quilt_kernel_sources(${name} ${platform} ${CMAKE_CURRENT_BINARY_DIR}/${name}_${input}_${quant}.cpp)
  endforeach()
endfunction()

# A GPU machine may lack Boost, and is still served.
if(TARGET quilt::sim)
  quilt_backend(quilt_cpu sim gfx1201 gfx942)
else()
  message(WARNING "Boost.Context was not found, so CPU tensors will be refused")
endif()
# PyTorch calls a ROCm device "cuda" too.
if(NOT QUILT_PLATFORM STREQUAL sim)
  quilt_backend(quilt_cuda ${QUILT_PLATFORM} "${QUILT_TARGETS}" "${QUILT_TARGETS}")
endif()
