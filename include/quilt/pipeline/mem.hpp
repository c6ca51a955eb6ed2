// MemPipeline is for tiles of few rows, bound by bandwidth. Several steps are in flight in registers.
#pragma once

#include "quilt/pipeline/pipeline_base.hpp"
#include "quilt/pipeline/schedule.hpp"
#include "quilt/target/control_flow.hpp"

namespace quilt {
namespace detail {

// Returns enough steps to keep about 32 KiB in flight on a compute unit that runs at least four waves.
template <class Problem>
constexpr int DefaultPrefetchStages() {
  const int step_bytes =
      (BytesOf(Problem::kAType, Problem::kTileM) + BytesOf(Problem::kBType, Problem::kTileN)) * Problem::kTileK;
  return Min(Max(CeilDiv(32 * 1024, Max(4 / Problem::kWaves, 1) * step_bytes), 2), 8);
}

}  // namespace detail

template <class Problem, Scheduler kScheduler = Scheduler::kIntrawave,
          int kStages = detail::DefaultPrefetchStages<Problem>()>
struct MemPipeline : PipelineBase<Problem, MemPipeline<Problem, kScheduler, kStages>> {
  QUILT_RULE(kValid, "MemPipeline takes 2 to 8 prefetch stages", kStages >= 2 && kStages <= 8);
  static constexpr std::string_view kName = "mem";

  template <class Source, class Mma, class Buffers>
  QUILT_DEVICE static void Run(const Source& source, Mma& mma, Buffers& buffers) {
    using T = typename Problem::Target;
    typename Source::Stage stage{buffers.data()};

    // Step k waits in in_flight[k % kStages]. Loops over it are unrolled, because registers cannot be indexed.
    detail::Array<typename Source::Staged, kStages> in_flight;
    in_flight[0] = source.LoadFirst();
    QUILT_UNROLL
    for (int k = 1; k < kStages; ++k) source.Reload(in_flight[k], k);
    T::SyncWorkgroup();
    source.Write(in_flight[0], stage);

    int k = 0;
    detail::Cycle<kStages>([&](int slot) QUILT_LAMBDA {
      // ROCm 7.2 may count a loop of several exits in a vector register, which a buffer's offset cannot be.
      source.Reload(in_flight[slot], (T::kHasBuffers ? T::Uniform(k) : k) + kStages);
      T::SyncWorkgroup();
      QUILT_UNROLL
      for (int index = 0; index < Mma::kParts; ++index) {
        const auto part = mma.Fetch(stage, index);
        // This barrier lines up the waves' bursts, and the last one frees the buffer.
        if constexpr (kScheduler == Scheduler::kInterwave) T::SyncWorkgroup();
        detail::Schedule<T, kScheduler>::Multiply(mma, part, index);
      }
      if (++k == source.steps()) return false;
      if constexpr (kScheduler == Scheduler::kIntrawave) T::SyncWorkgroup();
      source.Write(in_flight[(slot + 1) % kStages], stage);
      return true;
    });
  }
};

}  // namespace quilt
