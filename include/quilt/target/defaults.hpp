// A target may leave these constants and device primitives as they are.
#pragma once

#include "quilt/target/target.hpp"

namespace quilt::detail {

struct DefaultTraits {
  static constexpr int kXcds = 1;
  static constexpr LdsBanks kLdsBanks{};
  static constexpr int kLdsReach = 1 << 24;         // the constant part of an address in LDS must be less
  static constexpr bool kUnalignedAccess = false;   // global accesses may have any alignment
  static constexpr bool kHasBuffers = false;        // loads take a buffer resource and a 32-bit offset
  static constexpr bool kCopiesToLds = false;       // a lane can copy 16 bytes to LDS, past the registers
  static constexpr bool kCopiesWordsToLds = false;  // it can do so with 4 bytes, to any address
  static constexpr bool kReadsTransposed = false;   // a read of LDS can transpose
  static constexpr bool kScarceScalars = false;     // a main loop needs nearly all the scalar registers
  static constexpr bool kChainsBranches = false;    // the compiler lays the arms of every branch end to end
  static constexpr bool kPicksByBytes = false;      // its byte permute takes a byte for each pick, and not a nibble
  static constexpr bool kHasBf16Fma = true;
  static constexpr bool kHasTma = false;
  static constexpr bool kHasWgmma = false;
  static constexpr bool kHasFp8 = true;
  static constexpr bool kWidensFp8 = false;  // one instruction does, and the wave's FP8 instruction is built on that
  static constexpr bool kFnuz = false;
  static constexpr bool kHasSparse = false;
  static constexpr bool kHasMx = false;              // a matrix instruction applies E8m0 scales and reads Fp4
  static constexpr bool kScalesByBlock = false;      // the bytes of its scales are four blocks, and not four fragments
  static constexpr bool kWidensFp4 = false;          // one instruction widens and scales two Fp4 values
  static constexpr bool kPrefersTransposeC = false;  // TransposeC makes a lane's results adjacent in a row of C
};

// These are hints to a compiler, and orderings that few chips need.
struct DeviceDefaults {
  // Asks the compiler to place kCount instructions of one kind next.
  template <InstructionKind kKind, int kCount>
  QUILT_DEVICE static void ScheduleNext() {}
  QUILT_DEVICE static void ScheduleFence() {}          // no instruction is moved across this
  QUILT_DEVICE static void KeepArithmeticInOrder() {}  // no vector or matrix instruction is
  // Waits once for all reads of LDS, where the compiler would wait before each use.
  QUILT_DEVICE static void AwaitLds() {}
  template <int kPriority>
  QUILT_DEVICE static void SetPriority() {}

  // Returns the value, and keeps the compiler from packing its arithmetic with a neighbour's, which costs moves.
  template <class Value>
  QUILT_DEVICE static Value Apart(Value value) {
    return value;
  }
  // A target may force an FMA where its compiler would rather pack two multiplications.
  QUILT_DEVICE static float MultiplyAdd(float a, float b, float c) { return a * b + c; }

  // Before and after a barrier, this extends the leader's CountArrival to this thread's accesses.
  QUILT_DEVICE static void FenceArrival() {}
  // Starts to bring a byte's line into L2.
  QUILT_DEVICE static void Touch(const void* /*address*/) {}

  // Kernels that overlap call these; see LaunchShape.
  QUILT_DEVICE static void ReleaseSuccessor() {}
  QUILT_DEVICE static void AwaitPredecessor() {}
};

// RawBits holds the bits of a value, as whole words if it has any.
template <class Value, class Words>
using RawBits =
    std::conditional_t<(sizeof(Value) < 4), std::conditional_t<sizeof(Value) == 1, std::uint8_t, std::uint16_t>, Words>;

}  // namespace quilt::detail
