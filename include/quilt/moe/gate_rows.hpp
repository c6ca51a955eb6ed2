// GateKernel adds the bias, activates and requantizes, as FusedEpilogue does, where a gated tile cannot: for a layer
// with no gates, and for a w13 that was quantized as one matrix, whose 128 ups would have two scales.
#pragma once

#include "quilt/epilogue/activations.hpp"
#include "quilt/moe/routing.hpp"
#include "quilt/moe/row_grid.hpp"
#include "quilt/tile/quantized_run.hpp"

namespace quilt::detail {

// A row of `from` or of `bias` has `columns` gates, and if `gated` then as many ups.
template <class From, class Bias, class To>
struct GateArgs {
  From* from;
  const Bias* bias;
  const float* weights;  // for each slot, or none; they come before the bias
  typename StoredAs<To>::Element* to;
  typename StoredAs<To>::Scale* scales;
  const std::int32_t* rows;  // ExpertOrder::rows
  int columns;
  bool gated;
  std::int64_t stride_from;
  std::int64_t stride_to;
  Activation activation;
  ActivationParameters parameters;
};

template <class T, class From, class Bias, class To>
QUILT_GLOBAL(kRowThreads)
void GateKernel(const Routing routing, const GateArgs<From, Bias, To> args) {
  QUILT_ORDERED_MATH
  if constexpr (T::kCompiling) {
    RowGrid<1>::ForEach<T>(T::WorkgroupId(), routing.Slots(), args.columns, [&](int slot, int column) QUILT_LAMBDA {
      const std::int64_t row = T::LoadGlobal(args.rows + slot);
      const std::int64_t expert = ExpertsOf<T, 1>(routing, [&](int /*index*/) QUILT_LAMBDA { return slot; })[0];
      const float weight = args.weights != nullptr ? T::LoadGlobal(args.weights + slot) : 1;
      const int count = row >= 0 ? args.columns - column : 0;
      const auto load = [&](int at) QUILT_LAMBDA {
        if (count <= 0) return Floats{};
        Floats values = RowRun<T, From>::Widen(RowRun<T, From>::Load(args.from + row * args.stride_from + at, count));
        const Floats bias = RowRun<T, Bias>::Widen(RowRun<T, Bias>::Load(
            args.bias + (args.bias != nullptr ? expert * (args.gated ? 2 : 1) * args.columns + at : 0),
            args.bias != nullptr ? count : 0));
        QUILT_UNROLL
        for (int i = 0; i < kRunLength; ++i) values[i] = values[i] * weight + bias[i];
        return values;
      };
      const Activate<T> activate(args.activation, args.parameters);
      const Floats values = args.gated ? activate(load(column), load(args.columns + column)) : activate(load(column));
      if constexpr (StoredAs<To>::kScales.Exists()) {
        const QuantizedRun<T, To> run(values);
        if (count <= 0) return;
        run.Store(args.to + row * args.stride_to, args.scales + row * CeilDiv(args.columns, StoredAs<To>::kScales.k),
                  column, count);
      } else if (count > 0) {
        RowRun<T, To>::Store(args.to + row * args.stride_to + column, count, RowRun<T, To>::Round(values));
      }
    });
  }
}

}  // namespace quilt::detail
