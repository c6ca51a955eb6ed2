// SumTopK adds up each token's rows, in float32 and in the order of its choices, so that results repeat.
#pragma once

#include "quilt/moe/routing.hpp"
#include "quilt/moe/row_grid.hpp"

namespace quilt {

// Strides count elements; 0 asks for the packed one. With no topk_weights in the routing, every weight is 1.
template <class Element, class From = Element>
struct SumTopKArgs {
  const From* from = nullptr;  // a row for each slot; those of skipped slots are not read
  Element* to = nullptr;       // a row for each token: zeros if all its slots are skipped
  std::int64_t columns = 0;
  std::int64_t stride_from = 0;
  std::int64_t stride_to = 0;
  const std::int32_t* rows = nullptr;  // ExpertOrder::rows, if `from` is in that order
  const Element* bias = nullptr;       // a packed row for each expert, which is added before the weight
  const float* scales = nullptr;       // one for each row of `from`, which multiplies it before the bias
  bool keep_unrouted = false;          // a token whose slots are all skipped keeps its row of `to`
};

namespace detail {

// A lane has four or eight loads in flight: kRuns of each of kAtOnce choices.
template <class T, class Element, class From, int kAtOnce, int kRuns = Max(4 / kAtOnce, 1)>
QUILT_GLOBAL(kRowThreads)
void SumKernel(const Routing routing, const SumTopKArgs<Element, From> args) {
  QUILT_ORDERED_MATH
  if constexpr (T::kCompiling) {
    using Run = RowRun<T, Element>;
    using Source = RowRun<T, From>;
    const int top_k = static_cast<int>(routing.top_k);
    RowGrid<kRuns>::template ForEach<T>(
        T::WorkgroupId(), routing.tokens, args.columns, [&](int token, int column) QUILT_LAMBDA {
          const auto at = [&](int run) QUILT_LAMBDA { return column + run * kQuantizedBlock; };
          const auto count = [&](int run) QUILT_LAMBDA { return static_cast<int>(args.columns) - at(run); };
          Array<Floats, kRuns> totals{};
          bool stores = !args.keep_unrouted;
          QUILT_NO_UNROLL
          for (int choice = 0; choice < top_k; choice += kAtOnce) {
            const auto slot = [&](int i) QUILT_LAMBDA { return token * top_k + Min(choice + i, top_k - 1); };
            Array<int, kAtOnce> rows;
            Array<float, kAtOnce> weights;
            QUILT_UNROLL
            for (int i = 0; i < kAtOnce; ++i) {
              rows[i] = args.rows != nullptr ? T::LoadGlobal(args.rows + slot(i)) : slot(i);
              weights[i] = routing.topk_weights != nullptr ? T::LoadGlobal(routing.topk_weights + slot(i)) : 1;
            }
            const auto experts = ExpertsOf<T, kAtOnce>(routing, slot);
            const auto counts = [&](int i) QUILT_LAMBDA {
              return choice + i < top_k && experts[i] < routing.experts && rows[i] >= 0 && rows[i] < routing.Slots();
            };
            QUILT_UNROLL
            for (int i = 0; i < kAtOnce; ++i) {
              if (args.bias != nullptr && counts(i) && count(0) > 0)
                T::Touch(args.bias + experts[i] * args.columns + at(0));
            }
            T::AwaitPredecessor();  // in a layer, only the routing is known before the second product ends
            Array<Array<typename Source::Words, kRuns>, kAtOnce> loaded;
            Array<float, kAtOnce> scales;
            QUILT_UNROLL
            for (int i = 0; i < kAtOnce; ++i)
              scales[i] = args.scales != nullptr && counts(i) ? T::LoadGlobal(args.scales + rows[i]) : 1;
            QUILT_UNROLL
            for (int index = 0; index < kAtOnce * kRuns; ++index) {
              const int i = index / kRuns;
              const int run = index % kRuns;
              loaded[i][run] =
                  Source::Load(args.from + rows[i] * args.stride_from + at(run), counts(i) ? count(run) : 0);
            }
            QUILT_UNROLL
            for (int index = 0; index < kAtOnce * kRuns; ++index) {
              const int i = index / kRuns;
              const int run = index % kRuns;
              if (!counts(i)) continue;
              stores = true;
              const Floats values = Source::Widen(loaded[i][run]);
              Floats bias{};
              if (args.bias != nullptr)
                bias = Run::Widen(Run::Load(args.bias + experts[i] * args.columns + at(run), count(run)));
              QUILT_UNROLL
              for (int j = 0; j < kRunLength; ++j) totals[run][j] += weights[i] * (scales[i] * values[j] + bias[j]);
            }
          }
          QUILT_UNROLL
          for (int run = 0; run < kRuns; ++run)
            Run::Store(args.to + token * args.stride_to + at(run), stores ? count(run) : 0, Run::Round(totals[run]));
        });
  }
}

// The caller has checked the arguments, and filled in the strides.
template <class T, class Element, class From>
Status Sum(const Routing& routing, const SumTopKArgs<Element, From>& args, const SmallLaunch<T>& launch) {
  const auto start = [&]<int kAtOnce>() {
    const std::int64_t wanted = RowGrid<Max(4 / kAtOnce, 1)>::Workgroups(routing.tokens, args.columns);
    return launch(SumKernel<T, Element, From, kAtOnce>, wanted, kRowThreads, routing, args);
  };
  if (routing.top_k == 1) return start.template operator()<1>();
  if (routing.top_k == 2) return start.template operator()<2>();
  // With few tokens only the latency counts. With many, so do the registers.
  return routing.top_k > 4 && routing.tokens <= 64 ? start.template operator()<8>() : start.template operator()<4>();
}

}  // namespace detail

template <Target T, class Element, class From = Element>
Status SumTopK(const Routing& routing, SumTopKArgs<Element, From> args, typename T::Stream stream = {},
               int max_workgroups = 0) {
  static_assert(detail::IsWideFloat(kDataTypeOf<Element>) && detail::IsWideFloat(kDataTypeOf<From>),
                "SumTopK takes float, Fp16 or Bf16");
  QUILT_TRY(detail::CheckSizes(routing));
  QUILT_TRY(detail::CheckRowGrid(routing.tokens, args.columns));
  if (routing.tokens == 0 || args.columns == 0) return {};
  typename T::Permit permit;
  QUILT_TRY(detail::CheckIds(routing, permit));
  if (routing.topk_weights != nullptr)
    QUILT_TRY(detail::CheckTable("topk_weights", routing.topk_weights, routing.Slots(), permit));
  if (args.rows != nullptr) QUILT_TRY(detail::CheckTable("rows", args.rows, routing.Slots(), permit));
  if (args.scales != nullptr) QUILT_TRY(detail::CheckTable("scales", args.scales, routing.Slots(), permit));
  if (args.bias != nullptr) QUILT_TRY(detail::CheckTable("bias", args.bias, routing.experts * args.columns, permit));
  QUILT_TRY(detail::CheckRows("from", args.from, routing.Slots(), args.columns, args.stride_from, permit));
  QUILT_TRY(detail::CheckRows("to", args.to, routing.tokens, args.columns, args.stride_to, permit));
  return detail::Sum<T>(routing, args, {stream, max_workgroups});
}

}  // namespace quilt
