// Before its first tile, a kernel awaits its inputs, checks a stack's offsets and writes the rows that no tile will.
#pragma once

#include "quilt/partition/groups/descriptor_groups.hpp"
#include "quilt/partition/groups/ragged_groups.hpp"
#include "quilt/tile/row_run.hpp"

namespace quilt::detail {

// Returns a word of NaNs; or the least int32, which has none. Fp4 has none either, and its scales say so.
constexpr std::uint32_t NanWord(DataType type) {
  if (type == DataType::kInt32) return 0x80000000;
  return FormatOf(type).nan * (SizeOf(type) == 1 ? 0x01010101 : SizeOf(type) == 2 ? 0x00010001 : 1);
}

// The first kThreads threads of every workgroup fill the rows of E from `first_row` on with a repeated word, or
// with kEq those of its scales.
template <class Composition, int kThreads, Operand kOperand>
QUILT_DEVICE void FillRows(const Group& group, int first_row, std::uint32_t word) {
  using T = typename Composition::Problem::Target;
  constexpr GemmFormat kFormat = Composition::kFormat;
  constexpr bool kRowMajor = kFormat.options.c_layout == Layout::kRowMajor;
  using Element = ElementOf<kOperand == kE ? kFormat.c : kFormat.c_scales.type>;
  auto* const data = static_cast<Element*>(kOperand == kE ? group.e_ptr : group.fusion.eq_ptr);
  const std::int64_t stride = kOperand == kE ? group.stride_E : group.fusion.stride_EQ;
  typename RowRun<T, Element>::Words words;
  QUILT_UNROLL
  for (std::uint32_t& each : words) each = word;
  const Sides sides = SidesOf(kFormat, group, kOperand);
  const int length = static_cast<int>(sides.length.size);
  QUILT_NO_UNROLL
  for (int line = (kRowMajor ? first_row : 0) + T::WorkgroupId(); line < sides.lines.size;
       line += T::WorkgroupCount()) {
    QUILT_NO_UNROLL
    for (int at = (kRowMajor ? 0 : first_row) + T::ThreadId() * kRunLength; at < length; at += kThreads * kRunLength)
      RowRun<T, Element>::Store(data + line * stride + at, length - at, words);
  }
}

// Returns the cursor at which a role's walk starts. The host cannot see bad offsets without waiting for the device, so
// here they leave the walk with no tiles and E with NaN.
template <class Composition, class Groups, class Role>
  requires requires { &Groups::stack; }
QUILT_DEVICE auto Begin(Composition /*parts*/, const Groups& groups, const Role& /*role*/) {
  using T = typename Composition::Problem::Target;
  const auto& stack = groups.stack();
  // Every role that walks waits for the routing. The next kernel reads that too, and so starts only afterwards.
  if constexpr (Role::kWalks) {
    if (stack.pending >= Role::kAwaitsAtOnce) T::AwaitPredecessor();
    if (stack.pending != Pending::kNothing) T::ReleaseSuccessor();
  }
  int used = 0;  // a layer's own offsets are sound
  if ((Role::kWalks || Role::kConsumerThreads != 0) && stack.pending == Pending::kNothing) used = groups.UsedRows();
  if constexpr (Role::kConsumerThreads != 0) {
    constexpr std::uint32_t kNans = NanWord(Composition::kFormat.c);
    if (stack.count < 0) T::Trap();
    if (used < 0 || stack.clear_unused_rows) [[unlikely]] {
      QUILT_NO_UNROLL
      for (int group = 0; group < (stack.group_bytes[kE] != 0 ? stack.count : 1); ++group) {
        FillRows<Composition, Role::kConsumerThreads, kE>(groups.View(group), Max(used, 0), used < 0 ? kNans : 0);
        if constexpr (Composition::kFormat.c_scales.type == DataType::kE8m0)
          FillRows<Composition, Role::kConsumerThreads, kEq>(groups.View(group), Max(used, 0), used < 0 ? ~0U : 0);
      }
    }
  }
  return typename Groups::Cursor(/*finished=*/used < 0);
}

template <class Composition, bool kFromHost, class Role>
QUILT_DEVICE auto Begin(Composition /*parts*/, const DescriptorGroups<Composition, kFromHost>& /*groups*/,
                        const Role& /*role*/) {
  return typename DescriptorGroups<Composition, kFromHost>::Cursor{};
}

}  // namespace quilt::detail
