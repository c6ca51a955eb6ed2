// In a stack, groups share their buffers, and their rows come from offsets, counts or blocks in device memory.
#pragma once

#include "quilt/partition/groups/block_reader.hpp"
#include "quilt/problem/work.hpp"

namespace quilt::detail {

// This is StackedGemmHostArgs as a kernel parameter. Its group strides, those of the extras too, are in bytes.
template <class Maps>
struct Stack {
  Maps maps{};
  Group first{};
  GroupStrides group_bytes{};
  const std::int32_t* offsets = nullptr;
  const std::int32_t* counts = nullptr;
  int count = 0;  // -1 if the host refused the arguments
  std::int64_t partials_offset = 0;
  std::int64_t partials_group_bytes = 0;
  RowBlocks blocks{};
  bool clear_unused_rows = false;
  Pending pending = Pending::kNothing;
};

template <class Maps>
QUILT_DEVICE Group ViewOf(const Stack<Maps>& stack, int group) {
  const auto advance = [&]<class Value>(Value*& data, std::int64_t bytes) {
    void* const start = const_cast<std::remove_const_t<Value>*>(data);
    data = reinterpret_cast<Value*>(static_cast<std::byte*>(start) + group * bytes);
  };
  Group view = stack.first;
  advance(view.a_ptr, stack.group_bytes[kA]);
  advance(view.b_ptr, stack.group_bytes[kB]);
  advance(view.e_ptr, stack.group_bytes[kE]);
  advance(view.aq_ptr, stack.group_bytes[kAq]);
  advance(view.bq_ptr, stack.group_bytes[kBq]);
  advance(view.bz_ptr, stack.group_bytes[kBz]);
  advance(view.fusion.eq_ptr, stack.group_bytes[kEq]);
  advance(view.fusion.bias_ptr, stack.group_bytes[kBias]);
  advance(view.ids.ptr, stack.group_bytes[kIds]);
  advance(view.fusion.weights_ptr, stack.group_bytes[kWeights]);
  advance(view.bg_ptr, stack.group_bytes[kBg]);
  advance(view.fusion.pre_ptr, stack.group_bytes[kPre]);
  QUILT_UNROLL
  for (ExtraTensor& extra : view.extras) advance(extra.ptr, extra.stride_group);
  return view;
}

template <class T, class Maps>
class StackedGroups {
  using Blocks = BlockReader<T>;
  // Without this, the block tables' fields would stay in scalar registers through the main loop.
  static constexpr bool kParks = T::kScarceScalars;

 public:
  static constexpr bool kMapsInGlobalMemory = false;

  QUILT_DEVICE StackedGroups(const Stack<Maps>& stack, void* workspace)
      : stack_(stack), workspace_(workspace), blocks_(kParks ? Blocks(stack.blocks, stack.first).Park() : 0) {}

  QUILT_DEVICE Group View(int group) const { return ViewOf(stack_, group); }
  QUILT_DEVICE const Maps& MapsOf(int /*group*/) const { return stack_.maps; }
  QUILT_DEVICE int LayerOf(Operand operand, int group) const { return stack_.group_bytes[operand] != 0 ? group : 0; }
  // Returns the offsets or counts, which a search reads a part at a time.
  QUILT_DEVICE std::span<const std::int32_t> RowTable() const {
    const std::int32_t* const table = stack_.offsets != nullptr ? stack_.offsets : stack_.counts;
    return {table, static_cast<std::size_t>(table != nullptr ? stack_.count : 0)};
  }
  QUILT_DEVICE const Stack<Maps>& stack() const { return stack_; }
  QUILT_DEVICE Pending pending() const { return stack_.pending; }

  // Returns the last offset, or M if there are none; or -1 if offsets fall or leave A's rows. A whole wave calls it.
  QUILT_DEVICE int UsedRows() const {
    const int rows = static_cast<int>(stack_.first.M);
    return stack_.offsets != nullptr ? LastOffset<1>(rows) : rows;
  }

  // Returns -1 if offsets fall, pass `limit` or are not multiples of kMultiple.
  template <int kMultiple>
  QUILT_DEVICE int LastOffset(int limit) const {
    constexpr int kEach = 8;
    const auto end_of = [&](int group)
                            QUILT_LAMBDA { return T::LoadGlobal(stack_.offsets + Min(group, stack_.count - 1)); };
    const int used = end_of(stack_.count);
    bool falls = false;
    QUILT_NO_UNROLL
    for (int first = T::LaneId() * kEach; first < stack_.count; first += T::kWaveSize * kEach) {
      Array<int, kEach + 1> ends;
      QUILT_UNROLL
      for (int i = 0; i <= kEach; ++i) ends[i] = end_of(first + i);
      QUILT_UNROLL
      for (int i = 0; i < kEach; ++i) falls |= ends[i] < 0 || ends[i + 1] < ends[i] || ends[i] % kMultiple != 0;
    }
    return T::CountLanes(falls || used > limit) != 0 ? -1 : T::Uniform(used);
  }

  QUILT_DEVICE Counters* counters() const { return static_cast<Counters*>(workspace_); }
  QUILT_DEVICE std::byte* Partials(int group) const {
    return static_cast<std::byte*>(workspace_) + stack_.partials_offset + group * stack_.partials_group_bytes;
  }

  // Finds the groups of ids that never decrease. A whole wave calls it, and looks at one group or block a lane.
  class Cursor {
   public:
    // A cursor over bad offsets is `finished` from the start.
    constexpr explicit Cursor(bool finished = false) : window_(finished ? kMaxGroups : -kLanes) {}

    template <class CountIds>
    QUILT_DEVICE GroupSpan Seek(const StackedGroups& groups, int id, CountIds count_ids) {
      const Stack<Maps>& stack = groups.stack_;
      GroupSpan span{.columns = static_cast<int>(stack.first.N),
                     .depth = static_cast<int>(stack.first.K),
                     .k_batch = static_cast<int>(stack.first.k_batch)};
      const bool blocks = stack.blocks.groups != nullptr;
      while (id >= window_end_id_) {
        if (blocks ? groups.blocks().FirstRow(window_ + kLanes) >= stack.first.M : window_ + kLanes >= stack.count)
          return {.first_id = window_end_id_, .depth = span.depth, .k_batch = span.k_batch};
        window_ += kLanes;
        if (blocks) {
          groups.blocks().Read(window_ + T::LaneId(), static_cast<int>(stack.first.M), stack.count, rows_, end_row_);
        } else {
          ReadRows(stack);
        }
        span.rows = rows_;
        end_id_ = window_end_id_ + ScanLanes<T>(count_ids(span), [](int a, int b) { return a + b; });
        window_end_id_ = From(kLanes - 1, end_id_);
      }
      const int lane = T::CountLanes(end_id_ <= id);
      span.group = blocks ? T::Uniform(groups.blocks().GroupOf(window_ + lane)) : window_ + lane;
      span.rows = From(lane, rows_);
      span.first_row = stack.offsets != nullptr || blocks ? From(lane, end_row_) - span.rows : 0;
      span.first_id = From(lane, end_id_) - count_ids(span);
      return span;
    }

   private:
    static constexpr int kLanes = T::kWaveSize;

    QUILT_DEVICE static int From(int lane, int value) { return T::Uniform(T::Shuffle(value, lane)); }

    // The clamps keep accesses in bounds even if the table changes while the kernel runs.
    QUILT_DEVICE void ReadRows(const Stack<Maps>& stack) {
      const int group = window_ + T::LaneId();
      const int limit = static_cast<int>(stack.first.M);
      const std::int32_t* const table = stack.offsets != nullptr ? stack.offsets : stack.counts;
      rows_ = 0;
      if (group < stack.count) rows_ = table != nullptr ? Min(Max(T::LoadGlobal(table + group), 0), limit) : limit;
      if (stack.offsets == nullptr) return;
      const int window_row = T::Shuffle(end_row_, kLanes - 1);
      end_row_ = rows_;
      const int previous_end = T::Shuffle(end_row_, T::LaneId() - 1);
      rows_ = Max(end_row_ - (T::LaneId() == 0 ? window_row : previous_end), 0);
    }

    int window_;  // lane 0's group
    int window_end_id_ = 0;
    int rows_ = 0;  // these three are of this lane's group
    int end_row_ = 0;
    int end_id_ = 0;
  };

 private:
  QUILT_DEVICE Blocks blocks() const { return kParks ? Blocks::Unpark(blocks_) : Blocks(stack_.blocks, stack_.first); }

  const Stack<Maps>& stack_;
  void* workspace_;
  int blocks_;  // parked
};

}  // namespace quilt::detail
