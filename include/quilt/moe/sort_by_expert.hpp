// SortByExpert puts the slots of a routing in order of their experts, and keeps the order among one expert's.
#pragma once

#include "quilt/moe/routing.hpp"
#include "quilt/moe/row_grid.hpp"

namespace quilt {

// These tables are in device memory. A row is a place in the sorted order; no expert is padded.
struct ExpertOrder {
  std::int32_t* offsets = nullptr;     // for each expert, where its rows end
  std::int32_t* rows = nullptr;        // for each slot, its row, or -1 if it is skipped
  std::int32_t* sorted_ids = nullptr;  // optional: for each row its slot, and after the last the number of slots
};

namespace detail {

inline constexpr int kSortThreads = 1024;
inline constexpr int kSortBatch = 8;  // the ids that a lane loads at once

// A workgroup takes an expert, or the skipped slots, and reads every id twice: to count those that come before its own,
// and to number its own. So it needs no atomics and no other workgroup. Each wave takes a stretch of the slots.
template <class T>
QUILT_GLOBAL(kSortThreads)
void SortKernel(const Routing routing, const ExpertOrder order, Counters* counters, int waves) {
  if constexpr (T::kCompiling) {
    if (counters != nullptr && T::WorkgroupId() == 0 && T::ThreadId() == 0) T::StoreGlobal(&counters->ticket, 0);
    auto& counts = T::template Lds<Array<Vector<int, 2>, kSortThreads / T::kWaveSize>>();
    const int wave = T::WaveId();
    const int slots = static_cast<int>(routing.Slots());
    const int stretch = RoundUp(CeilDiv(slots, waves), T::kWaveSize);
    const int begin = Min(wave * stretch, slots);
    const int end = Min(begin + stretch, slots);
    const auto for_each_slot = [&](auto visit) QUILT_LAMBDA {
      QUILT_NO_UNROLL
      for (int first = begin; first < end; first += kSortBatch * T::kWaveSize) {
        const auto slot = [&](int i) QUILT_LAMBDA { return first + i * T::kWaveSize + T::LaneId(); };
        const auto experts =
            ExpertsOf<T, kSortBatch>(routing, [&](int i) QUILT_LAMBDA { return Min(slot(i), end - 1); });
        QUILT_UNROLL
        for (int i = 0; i < kSortBatch; ++i) {
          if (first + i * T::kWaveSize < end) visit(slot(i), slot(i) < end ? experts[i] : INT32_MAX);
        }
      }
    };

    for (int expert = T::WorkgroupId(); expert <= routing.experts; expert += T::WorkgroupCount()) {
      Vector<int, 2> mine{};  // slots of earlier experts, and of this one
      for_each_slot([&](int /*slot*/, int owner) QUILT_LAMBDA {
        mine[0] += T::CountLanes(owner < expert);
        mine[1] += T::CountLanes(owner == expert);
      });
      T::SyncWorkgroup();
      if (T::LaneId() == 0) T::StoreLds(&counts[wave], mine);
      T::SyncWorkgroup();
      int row = 0;
      for (int other = 0; other < waves; ++other) {
        const Vector<int, 2> theirs = T::LoadLds(&counts[other]);
        row += theirs[0] + (other < wave ? theirs[1] : 0);
      }
      const bool real = expert < routing.experts;
      if (real && T::ThreadId() == (waves - 1) * T::kWaveSize) T::StoreGlobal(order.offsets + expert, row + mine[1]);
      if (mine[1] == 0) continue;
      for_each_slot([&](int slot, int owner) QUILT_LAMBDA {
        const int place = row + T::CountEarlierLanes(owner == expert);
        row += T::CountLanes(owner == expert);
        if (owner != expert) return;
        T::StoreGlobal(order.rows + slot, real ? place : -1);
        if (order.sorted_ids != nullptr) T::StoreGlobal(order.sorted_ids + place, real ? slot : slots);
      });
    }
  }
}

template <class T>
Status Sort(const Routing& routing, const ExpertOrder& order, Counters* counters, typename T::Stream stream,
            int max_workgroups) {
  const int waves =
      Min(static_cast<int>(routing.Slots()) / (kSortBatch * T::kWaveSize) + 1, kSortThreads / T::kWaveSize);
  return LaunchCapped<T>(SortKernel<T>, routing.experts + 1, waves * T::kWaveSize, stream, max_workgroups, routing,
                         order, counters, waves);
}

}  // namespace detail

template <Target T>
Status SortByExpert(const Routing& routing, const ExpertOrder& order, typename T::Stream stream = {},
                    int max_workgroups = 0) {
  typename T::Permit permit;
  QUILT_TRY(detail::CheckSizes(routing));
  QUILT_TRY(detail::CheckIds(routing, permit));
  QUILT_TRY(detail::CheckTable("offsets", order.offsets, routing.experts, permit));
  QUILT_TRY(detail::CheckTable("rows", order.rows, routing.Slots(), permit));
  if (order.sorted_ids != nullptr)
    QUILT_TRY(detail::CheckTable("sorted_ids", order.sorted_ids, routing.Slots(), permit));
  return detail::Sort<T>(routing, order, nullptr, stream, max_workgroups);
}

}  // namespace quilt
