// Tells the simulator which host memory the operands of a launch cover.
#pragma once

#include "quilt/problem/footprint.hpp"

namespace quilt::detail {

template <class Permit>
void Allow(Permit& permit, const GemmFormat& format, const StackedGemmHostArgs& stack) {
  const Group& group = stack.gemm;
  if (group.M == 0 || group.N == 0) return;
  const Footprints footprints = FootprintsOf(format, group);
  const auto strides = GroupStridesOf(format, stack);
  for (int i = 0; i < kOperandCount; ++i)
    permit.Add(footprints[i].data, footprints[i].Bytes(stack.group_count, strides[i]));
  for (int i = 0; i < kMaxExtraTensors && format.extra_bytes[i] != 0; ++i) {
    const ExtraTensor& extra = group.extras[i];
    const std::int64_t last =
        (group.M - 1) * extra.stride_m + (group.N - 1) * extra.stride_n + (stack.group_count - 1) * extra.stride_group;
    permit.Add(extra.ptr, (last + 1) * format.extra_bytes[i]);
  }
  for (const std::int32_t* table : {stack.offsets, stack.counts}) {
    if (table != nullptr) permit.Add(table, stack.group_count * sizeof(std::int32_t));
  }
  if (const RowBlocks& blocks = stack.blocks; blocks.groups != nullptr) {
    permit.Add(blocks.groups,
               CeilDiv(group.M, blocks.per_row ? 1 : static_cast<int>(blocks.rows)) * sizeof(std::int32_t));
    if (blocks.used_rows != nullptr) permit.Add(blocks.used_rows, sizeof(std::int32_t));
  }
}

}  // namespace quilt::detail
