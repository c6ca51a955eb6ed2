// The AMD targets: Gfx90a (MI200), Gfx942 (MI300) and Gfx1201 (Radeon RX 9070).
#pragma once

#include <string_view>

#include "quilt/core/numbers.hpp"
#include "quilt/target/amdgpu/atoms.hpp"
#include "quilt/target/amdgpu/device.hpp"
#include "quilt/target/hip_runtime.hpp"
#include "quilt/target/target.hpp"

namespace quilt {
namespace detail {

struct AmdTraits {
  static constexpr int kLdsBytes = 64 * 1024;
  static constexpr int kLdsBanks = 32;
  static constexpr int kMaxArgumentBytes = 3584;  // the runtime keeps some of the 4 KiB for itself
  static constexpr bool kUnalignedAccess = true;
  static constexpr bool kCountsLoads = true;  // waits count loads, so a load under a branch makes them pessimistic
  static constexpr bool kAsyncUnits = false;
  static constexpr bool kHasFp8 = true;
  static constexpr bool kFnuz = false;
  static constexpr bool kHasSparse = false;
  static constexpr bool kPrefersTransposeC = true;  // then a lane's sums are adjacent in a row of C
};

struct Gfx90aTraits : AmdTraits {
  static constexpr std::string_view kName = "gfx90a";
  static constexpr int kWaveSize = 64;
  static constexpr bool kHasFp8 = false;
  template <DataType kType>
  using Atom = Cdna2Atom<kType>;
};

struct Gfx942Traits : AmdTraits {
  static constexpr std::string_view kName = "gfx942";
  static constexpr int kWaveSize = 64;
  static constexpr bool kFnuz = true;
  static constexpr bool kHasSparse = true;
  template <DataType kType>
  using Atom = Cdna3Atom<kType>;
};

struct Gfx1201Traits : AmdTraits {
  static constexpr std::string_view kName = "gfx1201";
  static constexpr int kWaveSize = 32;
  template <DataType kType>
  using Atom = Rdna4Atom<kType>;
};

#if defined(__HIP__)

// The architecture that this pass of the compiler generates code for.
inline constexpr std::string_view kAmdPass =
#if defined(__HIP_DEVICE_COMPILE__)
    __amdgcn_processor__;
#else
    "host";
#endif

template <class Traits>
struct AmdVendor {
  static constexpr std::string_view kName = Traits::kName;
  static std::string_view NameOf(const hipDeviceProp_t& properties) {
    const std::string_view name = properties.gcnArchName;
    return name.substr(0, name.find(':'));  // features follow, as in gfx942:sramecc+:xnack-
  }
  static hipError_t Start(const void* kernel, const LaunchShape<hipStream_t>& shape, void** arguments) {
    return hipLaunchKernel(kernel, dim3(shape.workgroups), dim3(shape.threads), arguments, 0, shape.stream);
  }
};

template <class Chip>
struct AmdTarget : Chip, AmdDevice<Chip::kWaveSize>, HipRuntime<AmdVendor<Chip>> {
  using Traits = Chip;
  static constexpr bool kCompiling = kAmdPass == Chip::kName;
};

#else

template <class Chip>
struct AmdTarget : Chip, NoRuntime {
  using Traits = Chip;
};

#endif

}  // namespace detail

struct Gfx90a : detail::AmdTarget<detail::Gfx90aTraits> {};
struct Gfx942 : detail::AmdTarget<detail::Gfx942Traits> {};
struct Gfx1201 : detail::AmdTarget<detail::Gfx1201Traits> {};

}  // namespace quilt
