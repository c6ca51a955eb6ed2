// GateKernel adds the bias, gates and requantizes, as FusedEpilogue does, for a w13 that was quantized as one matrix. A
// gated tile cannot take that, because its 128 ups would have two scales.
#pragma once

#include "quilt/epilogue/activations.hpp"
#include "quilt/moe/routing.hpp"
#include "quilt/moe/row_grid.hpp"
#include "quilt/tile/quantized_run.hpp"

namespace quilt::detail {

// A row of `from` or of `bias` has `columns` gates and then as many ups.
template <class From, class Bias, class To>
struct GateArgs {
  From* from;
  const Bias* bias;
  typename StoredAs<To>::Element* to;
  typename StoredAs<To>::Scale* scales;
  const std::int32_t* rows;  // ExpertOrder::rows
  int columns;
  std::int64_t stride_from;
  std::int64_t stride_to;
  Activation activation;
};

template <class T, class From, class Bias, class To>
QUILT_GLOBAL(kRowThreads)
void GateKernel(const Routing routing, const GateArgs<From, Bias, To> args) {
  QUILT_ORDERED_MATH
  if constexpr (T::kCompiling) {
    RowGrid<1>::ForEach<T>(T::WorkgroupId(), routing.Slots(), args.columns, [&](int slot, int column) QUILT_LAMBDA {
      const std::int64_t row = T::LoadGlobal(args.rows + slot);
      const std::int64_t expert = ExpertsOf<T, 1>(routing, [&](int /*index*/) QUILT_LAMBDA { return slot; })[0];
      const int count = row >= 0 ? args.columns - column : 0;
      Array<Floats, 2> sides{};
      QUILT_UNROLL
      for (int side = 0; side < 2; ++side) {
        if (count <= 0) break;
        const int at = side * args.columns + column;
        sides[side] = RowRun<T, From>::Widen(RowRun<T, From>::Load(args.from + row * args.stride_from + at, count));
        if (args.bias == nullptr) continue;
        const Floats bias =
            RowRun<T, Bias>::Widen(RowRun<T, Bias>::Load(args.bias + expert * 2 * args.columns + at, count));
        QUILT_UNROLL
        for (int i = 0; i < kRunLength; ++i) sides[side][i] += bias[i];
      }
      Floats values;
      WithGate<T, GroupActivation>(args.activation, [&](auto gate) QUILT_LAMBDA {
        QUILT_UNROLL
        for (int i = 0; i < kRunLength; ++i) values[i] = gate(sides[0][i], sides[1][i]);
      });
      const QuantizedRun<T, To> run(values);
      if (count <= 0) return;
      run.Store(args.to + row * args.stride_to, args.scales + row * CeilDiv(args.columns, StoredAs<To>::kScales.k),
                column, count);
    });
  }
}

}  // namespace quilt::detail
