// Scheduler says how a pipeline's matrix instructions share a compute unit with its memory traffic.
#pragma once

#include "quilt/target/target.hpp"

namespace quilt {

enum class Scheduler : std::uint8_t {
  kIntrawave,  // each wave spreads its loads and LDS traffic among its own matrix instructions
  kInterwave,  // a wave issues its matrix instructions in a burst at raised priority, and others fill the gaps
};

namespace detail {

template <class T, Scheduler kScheduler>
struct Schedule {
  template <class Mma, class... Operands>
  QUILT_DEVICE static void Multiply(Mma& mma, const Operands&... operands) {
    if constexpr (kScheduler == Scheduler::kInterwave) T::template SetPriority<1>();
    mma.Multiply(operands...);
    if constexpr (kScheduler == Scheduler::kInterwave) T::template SetPriority<0>();
  }

  // Asks for kCount rounds of one instruction of each of kKinds, spread over kMatrix matrix instructions.
  template <int kCount, int kMatrix, InstructionKind... kKinds>
  QUILT_DEVICE static void Spread() {
    if constexpr (kScheduler == Scheduler::kIntrawave) {
      QUILT_UNROLL
      for (int round = 0; round < kCount; ++round) {
        (T::template ScheduleNext<kKinds, 1>(), ...);
        T::template ScheduleNext<InstructionKind::kMatrix, Max(kMatrix / kCount, 1)>();
      }
    }
  }
};

}  // namespace detail
}  // namespace quilt
