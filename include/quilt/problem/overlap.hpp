// Refuses an output that shares memory with an input, which a tile could overwrite before another has read it.
#pragma once

#include <numeric>

#include "quilt/problem/validate.hpp"

namespace quilt::detail {

// Operands whose ranges of addresses meet are still apart if they are different columns of the same rows.
inline bool Overlap(const Footprint& x, const Footprint& y) {
  const auto distance =
      static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(y.data) - reinterpret_cast<std::uintptr_t>(x.data));
  if (x.Empty() || y.Empty() || distance >= x.Elements() * x.element_bytes ||
      distance <= -y.Elements() * y.element_bytes)
    return false;
  const auto pitch_of = [](const Footprint& operand) {
    return operand.lines > 1 ? operand.stride * operand.element_bytes : 0;
  };
  const std::int64_t pitch = std::gcd(pitch_of(x), pitch_of(y));
  if (pitch == 0) return true;
  const std::int64_t column = (distance % pitch + pitch) % pitch;
  return column < x.length * x.element_bytes || column + y.length * y.element_bytes > pitch;
}

// The operands must have been checked.
inline Status CheckApart(const GemmFormat& format, const Group& group) {
  if (group.M == 0 || group.N == 0) return {};
  const Footprints operands = FootprintsOf(format, group);
  for (const Operand input : {kA, kB, kAq, kBq, kBz}) {
    if (Overlap(operands[kE], operands[input]))
      return Invalid("e_ptr overlaps ", operands[input].pointer_name, " in memory");
  }
  return {};
}

inline Status CheckApart(const GemmFormat& format, GroupList groups) {
  return CheckEach(groups, [&](const Group& group) { return CheckApart(format, group); });
}

inline Status CheckApart(const GemmFormat& format, const StackedGemmHostArgs& stack) {
  return stack.group_count == 0 ? Status() : CheckApart(format, stack.gemm);
}

}  // namespace quilt::detail
