// Finds the rows of groups in the tables of RowBlocks.
#pragma once

#include "quilt/problem/footprint.hpp"

namespace quilt::detail {

// Combines each lane's value with those of all earlier lanes.
template <class T, class Combine>
QUILT_DEVICE int ScanLanes(int value, Combine combine) {
  QUILT_UNROLL
  for (int distance = 1; distance < T::kWaveSize; distance *= 2) {
    const int earlier = T::Shuffle(value, T::LaneId() - distance);
    if (T::LaneId() >= distance) value = combine(earlier, value);
  }
  return value;
}

template <class T>
class BlockReader {
 public:
  constexpr BlockReader(const RowBlocks& blocks, const Group& first)
      : groups_(blocks.groups),
        used_rows_(blocks.used_rows),
        marks_(blocks.per_row ? blocks.groups : first.ids.ptr),
        size_(static_cast<int>(blocks.rows)),
        ids_(static_cast<int>(first.ids.count)) {}

  // Packs the reader into one vector register, a word to a lane, which leaves the scalar registers to the main loop.
  QUILT_DEVICE int Park() const {
    const auto words = std::bit_cast<Words>(*this);
    int mine = 0;
    QUILT_UNROLL
    for (unsigned i = 0; i < words.size(); ++i) mine = T::LaneId() == static_cast<int>(i) ? words[i] : mine;
    return T::Apart(mine);
  }
  QUILT_DEVICE static BlockReader Unpark(int parked) {
    Words words;
    parked = T::Opaque(parked);
    QUILT_UNROLL
    for (unsigned i = 0; i < Words::size(); ++i) words[i] = T::Shuffle(parked, i);
    return std::bit_cast<BlockReader>(words);
  }

  QUILT_DEVICE int FirstRow(int block) const { return T::Uniform(block * size_); }
  QUILT_DEVICE int GroupOf(int block) const { return T::LoadGlobal(groups_ + block * (marks_ == groups_ ? size_ : 1)); }

  // A whole wave reads consecutive blocks. Full ones join the next if it has their group, so that tiles are not cut to
  // the blocks' size.
  QUILT_DEVICE void Read(int block, int all_rows, int group_count, int& rows, int& end_row) const {
    const int first = block * size_;
    const int used = used_rows_ != nullptr ? Min(all_rows, T::LoadGlobal(used_rows_)) : all_rows;
    const int group = first < used ? GroupOf(block) : -1;
    const int live = group >= 0 && group < group_count ? LiveRows(group, first, Min(size_, used - first)) : 0;
    const int joins = T::Shuffle(live == size_ ? group : -1, T::LaneId() - 1) == group && live != 0 && T::LaneId() != 0;
    const int start = ScanLanes<T>(joins != 0 ? 0 : first, [](int a, int b) { return Max(a, b); });
    end_row = first + live;
    rows = T::Shuffle(joins, T::LaneId() + 1) != 0 ? 0 : end_row - start;
  }

 private:
  using Words = Array<int, 8>;

  // Bisects for the start of the padding, trying the last row first.
  QUILT_DEVICE int LiveRows(int group, int first, int rows) const {
    int live = marks_ != nullptr ? 0 : rows;
    QUILT_NO_UNROLL
    for (int row = rows - 1; live < rows; row = (live + rows) / 2) {
      const int mark = T::LoadGlobal(marks_ + first + row);
      if (marks_ == groups_ ? mark == group : mark >= 0 && mark < ids_) {
        live = row + 1;
      } else {
        rows = row;
      }
    }
    return live;
  }

  const std::int32_t* groups_;
  const std::int32_t* used_rows_;
  const std::int32_t* marks_;  // tell the padding: the group or the id of each row
  int size_;
  int ids_;
};

}  // namespace quilt::detail
