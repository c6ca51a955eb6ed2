// The NVIDIA target is Sm90 (H100, H200), compiled by nvcc for sm_90a and driven through the HIP API.
#pragma once

#include "quilt/target/defaults.hpp"
#include "quilt/target/hip_runtime.hpp"
#include "quilt/target/nvptx/async.hpp"
#include "quilt/target/nvptx/atoms.hpp"
#include "quilt/target/nvptx/matrix.hpp"

namespace quilt {
namespace detail {

struct Sm90Traits : DefaultTraits {
  static constexpr std::string_view kName = "sm_90a";
  static constexpr Family kFamily = Family::kHopper;
  static constexpr int kWaveSize = 32;
  static constexpr int kLdsBytes = 227 * 1024;
  static constexpr int kMaxArgumentBytes = 32000;
  static constexpr bool kCopiesToLds = true;
  static constexpr bool kCopiesWordsToLds = true;
  static constexpr bool kWidensFp8 = true;
  static constexpr bool kHasTma = true;
  static constexpr bool kHasWgmma = true;
  template <DataType kType, int kDepth>
  using Atom = PtxAtom<kType>;
};

#if defined(__CUDACC__)

struct NvidiaVendor {
  static constexpr std::string_view kName = Sm90Traits::kName;
  static std::string NameOf(const hipDeviceProp_t& properties) {
    return Concat("sm_", properties.major, properties.minor, properties.major >= 9 ? "a" : "");
  }
  static hipError_t Start(const void* kernel, const LaunchShape<hipStream_t>& shape, void** arguments) {
    cudaLaunchAttribute overlap{};
    overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    overlap.val.programmaticStreamSerializationAllowed = 1;
    const cudaLaunchConfig_t config{dim3(shape.workgroups),  dim3(shape.threads), 0, shape.stream, &overlap,
                                    shape.overlaps ? 1U : 0U};
    return cudaLaunchKernelExC(&config, kernel, arguments);
  }
};

struct Sm90Machine : PtxDevice, PtxMatrixUnit, PtxTma, HipRuntime<NvidiaVendor> {
#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
  static constexpr bool kCompiling = true;
#else
  static constexpr bool kCompiling = false;
#endif
};

#else

using Sm90Machine = NoRuntime;

#endif

}  // namespace detail

struct Sm90 : detail::Sm90Traits, detail::Sm90Machine {
  using Traits = detail::Sm90Traits;
};

}  // namespace quilt
