// A layer's first kernel does all that its products wait for: it sorts, quantizes each token and clears the counters.
#pragma once

#include "quilt/moe/quantize_rows.hpp"
#include "quilt/moe/sort_by_expert.hpp"

namespace quilt::detail {

// The sort takes the longest, so the first workgroups do that, and the tokens are dealt from the last.
template <class T, class From, class To>
QUILT_GLOBAL(kRowThreads)
void PrologueKernel(const Routing routing, const ExpertOrder order, int sorters, const TokenCopy<From, To> tokens,
                    Chunk* counters) {
  if constexpr (T::kCompiling) {
    T::ReleaseSuccessor();
    if (T::WorkgroupId() < sorters) SlotSorter<T>::Sort(routing, order, sorters);
    const int from_last = T::WorkgroupCount() - 1 - T::WorkgroupId();
    Quantize<T>(tokens, from_last);
    if (from_last != 0) return;
    for (int i = T::ThreadId(); i < kLayerCounterBytes / kChunkBytes; i += kRowThreads)
      T::StoreGlobal(counters + i, Chunk{});
  }
}

// The caller has checked the arguments.
template <class T, class From, class To>
Status Prologue(const Routing& routing, const ExpertOrder& order, const TokenCopy<From, To>& tokens, void* counters,
                const SmallLaunch<T>& launch) {
  int sorters = 0;
  QUILT_TRY(SlotSorter<T>::CountWorkgroups(routing, launch.max_workgroups, sorters));
  const auto others = Max<std::int64_t>(RowGrid<kQuantizeRuns>::Workgroups(tokens.tokens, tokens.columns), 1);
  return launch(PrologueKernel<T, From, To>, sorters + others, kRowThreads, routing, order, sorters, tokens,
                static_cast<Chunk*>(counters));
}

}  // namespace quilt::detail
