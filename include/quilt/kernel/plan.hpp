// Plan counts a launch's work ids and lays out its workspace: descriptors, counters, stream-K's slots, and partials.
#pragma once

#include "quilt/partition/partials.hpp"
#include "quilt/problem/validate.hpp"

namespace quilt::detail {

// A Plan needs to know only this of a kernel.
struct Tiling {
  Extent tile;
  int slice_unit;
  int wave_groups;
  bool draws_tickets;
  Streaming streaming;
  int partial_columns;  // partials are kept for a multiple of this many
  int descriptor_bytes;
};

class Plan {
 public:
  explicit Plan(const Tiling& tiling) : tiling_(tiling) {}

  Status Add(const Group& group) {
    QUILT_TRY(CheckSizes(group));
    return Add(group, 1, Tiles(group.M, group.N), group.M);
  }

  Status Add(GroupList groups) {
    QUILT_TRY(CheckRange("the number of groups", std::ssize(groups), 0, kMaxGroups));
    descriptor_bytes_ = groups.size() * tiling_.descriptor_bytes;
    return CheckEach(groups, [&](const Group& group) { return Add(group); });
  }

  // The rows may be unknown, so this plans for the worst.
  Status Add(const StackedGemmHostArgs& stack) {
    const Group& group = stack.gemm;
    QUILT_TRY(CheckRange("group_count", stack.group_count, 0, kMaxGroups));
    QUILT_TRY(CheckSizes(group));
    QUILT_TRY(CheckBlocks(stack.blocks));
    if (stack.blocks.groups != nullptr) {
      const std::int64_t blocks = stack.group_count == 0 ? 0 : CeilDiv(group.M, static_cast<int>(stack.blocks.rows));
      return Add(group, blocks, Tiles(stack.blocks.rows, group.N), group.M);
    }
    if (!SharesRows(stack))
      return Add(group, stack.group_count, Tiles(group.M, group.N), stack.group_count * RoundUp(group.M, 16));
    const std::int64_t nonempty = Min(stack.group_count, group.M);
    const std::int64_t tile_rows = nonempty == 0 ? 0 : (group.M - nonempty) / tiling_.tile.m + nonempty;
    // Each group's partials are a row of fragments further on, so that no two groups share one.
    return Add(group, tile_rows, Tiles(tiling_.tile.m, group.N), group.M + 16 * (stack.group_count - 1));
  }

  // Returns the bytes of partials for this many of the group's rows.
  std::int64_t PartialBytes(const Group& group, std::int64_t rows) const {
    return Slices(group) == 1 ? 0 : Slices(group) * RoundUp(rows, 16) * RoundUp(group.N, tiling_.partial_columns) * 4;
  }

  int ids() const { return static_cast<int>(ids_); }
  // Returns the most workgroups that could have work.
  int Workgroups() const {
    return static_cast<int>(Max(ids_, Min<std::int64_t>(ids_ * pieces_, tiling_.streaming.max_workgroups)));
  }
  std::int64_t partial_bytes() const { return partial_bytes_; }
  std::size_t CountersOffset() const { return descriptor_bytes_; }
  std::size_t CounterBytes() const {
    const std::int64_t counters = partial_bytes_ != 0 ? tiling_.streaming.MostSlots() + ids_ : Slots();
    if (counters == 0) return tiling_.draws_tickets && ids_ != 0 ? sizeof(Counters) : 0;
    return sizeof(Counters) + RoundUp(counters * tiling_.wave_groups * sizeof(int), sizeof(Counters));
  }
  std::int64_t PartialsOffset() const {
    return static_cast<std::int64_t>(descriptor_bytes_ + CounterBytes()) +
           Slots() * tiling_.tile.m * tiling_.tile.n * 4;
  }
  std::size_t Bytes() const { return PartialsOffset() + partial_bytes_; }

 private:
  // Stream-K needs a slot for each tile of the last wave, and one for each workgroup that shares it.
  std::int64_t Slots() const {
    const std::int64_t most = tiling_.streaming.max_workgroups;
    return pieces_ == 1 ? 0 : Min(ids_, most) + Min(ids_ * pieces_, most);
  }
  std::int64_t Tiles(std::int64_t m, std::int64_t n) const {
    return CeilDiv(m, tiling_.tile.m) * CeilDiv(n, tiling_.tile.n);
  }
  int Slices(const Group& group) const {
    return SliceCount(static_cast<int>(group.K), static_cast<int>(group.k_batch), tiling_.slice_unit);
  }

  Status Add(const Group& group, std::int64_t times, std::int64_t tiles, std::int64_t partial_rows) {
    pieces_ = tiling_.streaming.Pieces(static_cast<int>(group.K), static_cast<int>(group.k_batch));
    if (times == 0 || tiles == 0) return {};
    if (tiles > (kMaxTiles - ids_) / times / Slices(group))
      return Invalid("M, N and k_batch bring the launch above the limit of ", kMaxTiles, " tiles");
    const std::int64_t row_bytes = PartialBytes(group, 16) / 16;
    if (row_bytes != 0 && RoundUp(partial_rows, 16) > (kMaxOperandBytes - partial_bytes_) / row_bytes)
      return Invalid("k_batch brings the partials above the limit of ", kMaxOperandBytes, " bytes");
    ids_ += times * tiles * Slices(group);
    partial_bytes_ += PartialBytes(group, partial_rows);
    return {};
  }

  Tiling tiling_;
  std::size_t descriptor_bytes_ = 0;
  std::int64_t ids_ = 0;
  std::int64_t partial_bytes_ = 0;
  int pieces_ = 1;  // as on the device, the last group decides
};

inline Status CheckWorkspace(const Workspace& workspace, std::size_t bytes, std::size_t alignment) {
  if (bytes == 0) return {};
  if (workspace.bytes < bytes)
    return Invalid("workspace (", workspace.bytes, " bytes) is smaller than GetWorkSpaceSize (", bytes, ")");
  return CheckPointer("workspace", workspace.data, alignment);
}

}  // namespace quilt::detail
