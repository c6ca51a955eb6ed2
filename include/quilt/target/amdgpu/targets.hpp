// The AMD targets are Gfx90a (MI200), Gfx942 (MI300), Gfx950 (MI350), Gfx1250, Gfx1100 (Radeon RX 7900) and Gfx1201
// (RX 9070).
#pragma once

#include "quilt/target/amdgpu/atoms.hpp"
#include "quilt/target/amdgpu/buffers.hpp"
#include "quilt/target/amdgpu/device.hpp"
#include "quilt/target/defaults.hpp"
#include "quilt/target/hip_runtime.hpp"

namespace quilt {
namespace detail {

struct AmdTraits : DefaultTraits {
  static constexpr int kLdsBytes = 64 * 1024;
  static constexpr int kLdsReach = 64 * 1024;
  static constexpr int kMaxArgumentBytes = 3584;  // the runtime keeps some of the 4 KiB for itself
  static constexpr bool kUnalignedAccess = true;
  static constexpr bool kHasBuffers = true;
  static constexpr bool kScarceScalars = true;
  static constexpr bool kChainsBranches = true;
  static constexpr bool kPicksByBytes = true;
  static constexpr bool kHasBf16Fma = false;
  static constexpr bool kPrefersTransposeC = true;
};
struct CdnaTraits : AmdTraits {
  static constexpr Family kFamily = Family::kCdna;
  static constexpr int kWaveSize = 64;
};
struct RdnaTraits : AmdTraits {
  static constexpr Family kFamily = Family::kRdna;
  static constexpr int kWaveSize = 32;
  // Returns the workgroups that a workgroup processor holds. It has 128 KiB of LDS, and four SIMDs of 16 waves, whose
  // lanes have 1536 registers. Before July 2026 HIP counted only half of that LDS (ROCm/rocm-systems#9571).
  static constexpr int Resident(int registers, int lds_bytes, int threads) {
    const int waves = 4 * Min(1536 / RoundUp(Max(registers, 1), 24), 16);
    return Min(waves / CeilDiv(threads, kWaveSize), 128 * 1024 / lds_bytes);
  }
};

// kMatrixRate is the 16-bit multiply-adds of a compute unit in a cycle; a unit of RDNA is a workgroup processor.
// Atom is the deepest instruction that kDepth elements fill.

struct Gfx90aTraits : CdnaTraits {
  static constexpr std::string_view kName = "gfx90a";
  static constexpr int kMatrixRate = 512;
  static constexpr LdsBanks kLdsBanks = {32, {0, 1, 2, 3, 1, 0, 3, 2}};
  static constexpr bool kHasFp8 = false;
  template <DataType kType, int kDepth>
  using Atom = Cdna2Atom<kType>;
};

struct Gfx942Traits : CdnaTraits {
  static constexpr std::string_view kName = "gfx942";
  static constexpr int kXcds = 8;
  static constexpr int kMatrixRate = 1024;
  static constexpr LdsBanks kLdsBanks = Gfx90aTraits::kLdsBanks;
  static constexpr bool kFnuz = true;
  static constexpr bool kHasSparse = true;
  template <DataType kType, int kDepth>
  using Atom = Cdna3Atom<kType>;
};

struct Gfx950Traits : CdnaTraits {
  static constexpr std::string_view kName = "gfx950";
  static constexpr int kXcds = 8;
  static constexpr int kMatrixRate = 2048;
  static constexpr int kLdsBytes = 160 * 1024;
  static constexpr LdsBanks kLdsBanks = {64, {0, 1, 1, 0, 1, 0, 0, 1}};
  static constexpr bool kCopiesToLds = true;
  static constexpr bool kReadsTransposed = true;
  static constexpr bool kHasMx = true;
  static constexpr bool kWidensFp4 = true;
  static constexpr bool kHasSparse = true;
  template <DataType kType, int kDepth>
  using Atom = std::conditional_t<(kDepth >= Cdna4Atom<kType>::kDepth), Cdna4Atom<kType>, Cdna3Atom<kType>>;
};

struct Gfx1100Traits : RdnaTraits {
  static constexpr std::string_view kName = "gfx1100";
  static constexpr int kMatrixRate = 512;
  static constexpr bool kHasFp8 = false;
  template <DataType kType, int kDepth>
  using Atom = Rdna3Atom<kType>;
};

struct Gfx1201Traits : RdnaTraits {
  static constexpr std::string_view kName = "gfx1201";
  static constexpr int kMatrixRate = 1024;
  template <DataType kType, int kDepth>
  using Atom = Rdna4Atom<kType>;
};

// Its buffer resources have another layout, so it loads through pointers. The rate is assumed.
struct Gfx1250Traits : AmdTraits {
  static constexpr std::string_view kName = "gfx1250";
  static constexpr Family kFamily = Family::kGfx125;
  static constexpr int kWaveSize = 32;
  static constexpr int kMatrixRate = 4096;
  static constexpr int kLdsBytes = 320 * 1024;
  static constexpr bool kHasBuffers = false;
  static constexpr bool kHasMx = true;
  static constexpr bool kScalesByBlock = true;
  template <DataType kType, int kDepth>
  using Atom = Gfx125Atom<kType, Min(kDepth, IsFloat8(kType) ? 128 : 64 / SizeOf(kType))>;
};

#if defined(__HIP__)

// This pass of the compiler generates code for this architecture.
inline constexpr std::string_view kAmdPass =
#if defined(__HIP_DEVICE_COMPILE__)
    __amdgcn_processor__;
#else
    "host";
#endif

template <class Traits>
struct AmdVendor : Traits {
  static std::string_view NameOf(const hipDeviceProp_t& properties) {
    const std::string_view name = properties.gcnArchName;
    return name.substr(0, name.find(':'));  // features follow, as in gfx942:sramecc+:xnack-
  }
  static hipError_t Start(const void* kernel, const LaunchShape<hipStream_t>& shape, void** arguments) {
    return hipLaunchKernel(kernel, dim3(shape.workgroups), dim3(shape.threads), arguments, 0, shape.stream);
  }
};

template <class Chip>
struct AmdTarget : Chip, AmdDevice<Chip>, AmdBuffers<Chip>, HipRuntime<AmdVendor<Chip>> {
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
struct Gfx950 : detail::AmdTarget<detail::Gfx950Traits> {};
struct Gfx1100 : detail::AmdTarget<detail::Gfx1100Traits> {};
struct Gfx1201 : detail::AmdTarget<detail::Gfx1201Traits> {};
struct Gfx1250 : detail::AmdTarget<detail::Gfx1250Traits> {};

}  // namespace quilt
