// These kernels add up the gradients of a layer's biases and routing weights, each in a fixed order.
#pragma once

#include "quilt/moe/row_grid.hpp"
#include "quilt/moe/sort_by_expert.hpp"

namespace quilt::detail {

// Row g of `to` is the sum of expert g's rows of `from`, each times its slot's weight if there are any.
template <class Element>
struct ExpertSums {
  const Element* from;
  std::int64_t stride;
  int columns;
  int experts;
  ExpertOrder order;
  const float* weights;
  Element* to;  // packed
};

// A workgroup takes 128 columns of an expert, and each 16 of its lanes take every sixteenth row.
template <class T, class Element>
QUILT_GLOBAL(kRowThreads)
void ExpertSumKernel(const ExpertSums<Element> args) {
  QUILT_ORDERED_MATH
  if constexpr (T::kCompiling) {
    using Run = RowRun<T, Element>;
    auto& partials = T::template Lds<Array<Array<float, kRowThreads>, kRunLength>>();
    const int across = CeilDiv(args.columns, kQuantizedBlock);
    const int thread = T::ThreadId();
    for (std::int64_t piece = T::WorkgroupId(); piece < std::int64_t{args.experts} * across;
         piece += T::WorkgroupCount()) {
      const std::int64_t expert = piece / across;
      const int column = static_cast<int>(piece % across) * kQuantizedBlock + thread % 16 * kRunLength;
      const int end = T::LoadGlobal(args.order.offsets + expert);
      Floats sums{};
      for (int row = (expert == 0 ? 0 : T::LoadGlobal(args.order.offsets + expert - 1)) + thread / 16; row < end;
           row += kRowThreads / 16) {
        const float weight =
            args.weights != nullptr ? T::LoadGlobal(args.weights + T::LoadGlobal(args.order.sorted_ids + row)) : 1;
        const Floats values = Run::Widen(Run::Load(args.from + row * args.stride + column, args.columns - column));
        QUILT_UNROLL
        for (int i = 0; i < kRunLength; ++i) sums[i] += weight * values[i];
      }
      T::SyncWorkgroup();
      QUILT_UNROLL
      for (int i = 0; i < kRunLength; ++i) T::StoreLds(&partials[i][thread], sums[i]);
      T::SyncWorkgroup();
      if (thread >= 16) continue;
      for (int other = thread + 16; other < kRowThreads; other += 16) {
        QUILT_UNROLL
        for (int i = 0; i < kRunLength; ++i) sums[i] += T::LoadLds(&partials[i][other]);
      }
      Run::Store(args.to + expert * args.columns + column, args.columns - column, Run::Round(sums));
    }
  }
}

// A slot's gradient is the sum of its `dots`, and its row of `dy` times its expert's bias; or 0 if it is skipped.
template <class Element>
struct RoutingSums {
  const float* dots;
  int dots_each;
  const std::int32_t* rows;  // ExpertOrder::rows, by which `dy` is sorted
  const Element* dy;
  std::int64_t stride;
  int columns;
  const Element* bias;
  float* to;
};

// Sixteen lanes take a slot.
template <class T, class Element>
QUILT_GLOBAL(kRowThreads)
void RoutingSumKernel(const Routing routing, const RoutingSums<Element> args) {
  QUILT_ORDERED_MATH
  if constexpr (T::kCompiling) {
    using Run = RowRun<T, Element>;
    RowGrid<1>::ForEach<T>(T::WorkgroupId(), routing.Slots(), kQuantizedBlock, [&](int slot, int column) QUILT_LAMBDA {
      const std::int64_t row = column < kQuantizedBlock ? T::LoadGlobal(args.rows + slot) : -1;
      const std::int64_t expert = ExpertsOf<T, 1>(routing, [&](int /*index*/) QUILT_LAMBDA { return slot; })[0];
      float sum = 0;
      for (int i = column / kRunLength; row >= 0 && i < args.dots_each; i += 16)
        sum += T::LoadGlobal(args.dots + std::int64_t{slot} * args.dots_each + i);
      for (int at = column; row >= 0 && args.bias != nullptr && at < args.columns; at += kQuantizedBlock) {
        const Floats dy = Run::Widen(Run::Load(args.dy + row * args.stride + at, args.columns - at));
        const Floats bias = Run::Widen(Run::Load(args.bias + expert * args.columns + at, args.columns - at));
        QUILT_UNROLL
        for (int i = 0; i < kRunLength; ++i) sum += dy[i] * bias[i];
      }
      QUILT_UNROLL
      for (int lane = 1; lane < 16; lane *= 2)
        sum += std::bit_cast<float>(T::Shuffle(std::bit_cast<int>(sum), T::LaneId() ^ lane));
      if (column == 0) T::StoreGlobal(args.to + slot, sum);
    });
  }
}

}  // namespace quilt::detail
