// Every target offers these. docs/adding_a_target.md lists the device primitives that go with these constants.
#pragma once

#include <concepts>

#include "quilt/core/core.hpp"

#if defined(__HIP__)
#include <hip/hip_runtime.h>
#endif

// QUILT_GLOBAL(threads) is __global__ with launch bounds, and an ordinary function for the simulator.
// QUILT_GRID_CONSTANT marks a const kernel parameter whose address the kernel takes.
#if QUILT_GPU_COMPILER
#define QUILT_GLOBAL(threads) __global__ __launch_bounds__(threads)
#else
#define QUILT_GLOBAL(threads)
#endif
// This one leaves registers for this many workgroups on a compute unit; AMD counts waves on each of four SIMDs.
#if defined(__HIP__)
#define QUILT_GLOBAL_RESIDENT(threads, lanes, count) \
  QUILT_GLOBAL(threads)                              \
  __attribute__((amdgpu_waves_per_eu(((count) * (threads) / (lanes) + 3) / 4)))
#elif defined(__CUDACC__)
#define QUILT_GLOBAL_RESIDENT(threads, lanes, count) __global__ __launch_bounds__(threads, count)
#else
#define QUILT_GLOBAL_RESIDENT(threads, lanes, count)
#endif
#if defined(__CUDACC__)
#define QUILT_GRID_CONSTANT __grid_constant__
#else
#define QUILT_GRID_CONSTANT
#endif

namespace quilt {

template <class T>
concept Target = requires {
  { T::kName } -> std::convertible_to<std::string_view>;
  { T::kWaveSize } -> std::convertible_to<int>;
  { T::kLdsBytes } -> std::convertible_to<int>;
  typename T::Stream;
};

// A target's matrix instructions read these 8-bit floats.
template <Target T>
using Fp8 = std::conditional_t<T::kFnuz, Fp8Fnuz, Fp8Ocp>;
template <Target T>
using Bf8 = std::conditional_t<T::kFnuz, Bf8Fnuz, Bf8Ocp>;

namespace detail {

// Chips of one family share their instruction set and their file of presets.
enum class Family : std::uint8_t { kCdna, kRdna, kGfx125, kHopper };

// A matrix instruction computes D[i, j] += sum over k of first[i, k] * second[j, k], for 16 rows of each.
enum class Slot : std::uint8_t { kFirst, kSecond };

// When its wave reads a fragment, a lane points at a row, and at one of the runs into which lanes divide K.
struct FragmentSource {
  int row;
  int run;
};

// LDS serves a wave in phases, each of as many consecutive lanes as fill 32 banks of four bytes. Reads of 8 or 16 bytes
// may have more banks, and those of 16 take each 32 lanes by fours, in an order of the chip's own.
struct LdsBanks {
  int for_wide_reads = 32;
  std::array<int, 8> phase_of_four = {0, 0, 1, 1, 2, 2, 3, 3};
};

// A buffer is a base address that a wave shares. Offsets from it stay below this.
inline constexpr std::int64_t kBufferBytes = std::int64_t{1} << 31;
inline constexpr int kCopySkips = 4;  // see CopyToLds

// A scheduling hint can name these kinds of instruction.
enum class InstructionKind : std::uint8_t { kMatrix, kGlobalRead, kLdsRead, kLdsWrite };

template <DataType kType>
using AccumulatorOf = std::conditional_t<IsInteger(kType), std::int32_t, float>;

struct DeviceFacts {
  std::string name;
  int compute_units = 0;
};

template <class Stream>
struct LaunchShape {
  int workgroups;
  int threads;
  Stream stream;
  // The kernel may start before its predecessor ends, and calls AwaitPredecessor() where that matters.
  bool overlaps = false;
};

}  // namespace detail
}  // namespace quilt
