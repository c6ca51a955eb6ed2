// PingPongPipeline is for compute-bound tiles, with two waves on each SIMD. An extra barrier sets the halves of the
// workgroup one phase apart, so that one multiplies at raised priority while the other moves data.
#pragma once

#include "quilt/pipeline/pipeline_base.hpp"
#include "quilt/pipeline/schedule.hpp"

namespace quilt {

template <class Problem>
struct PingPongPipeline : PipelineBase<Problem, PingPongPipeline<Problem>> {
  using T = typename Problem::Target;
  QUILT_RULE(kValid, "PingPongPipeline needs an even number of waves; 8 put one of each half on each SIMD",
             Problem::kWaves % 2 == 0);
  static constexpr std::string_view kName = "pingpong";
  static constexpr bool kMayGoDirect = true;
  static constexpr int kLdsBuffers = T::kCopiesToLds ? 3 : 2;  // a direct copy takes a step to land

  template <class Source, class Mma, class Buffers>
  QUILT_DEVICE static void Run(const Source& source, Mma& mma, Buffers& buffers) {
    constexpr int kAhead = kLdsBuffers - 1;
    const bool late = T::WaveId() >= Problem::kWaves / 2;
    detail::Array<typename Source::Stage, kLdsBuffers> stages;  // from the step that is read next
    QUILT_UNROLL
    for (int i = 0; i < kLdsBuffers; ++i) stages[i].lds = buffers.data() + i;

    auto staged = source.LoadFirst();
    T::SyncWorkgroup();
    QUILT_UNROLL
    for (int k = 0; k < kAhead; ++k) {
      source.Write(staged, stages[k]);
      source.Reload(staged, k + 1);
    }
    source.Settle();
    T::SyncWorkgroup();
    if (late) T::SyncStaggered();

    // Step k is read while k + kAhead is written over k - 1, which the other half read a phase ago at the latest.
    QUILT_NO_UNROLL
    for (int k = 0; k < source.steps(); ++k) {
      source.Settle();
      const auto fragments = mma.Fetch(stages[0]);
      source.Write(staged, stages[kAhead]);
      source.Reload(staged, k + kAhead + 1);
      QUILT_UNROLL
      for (int i = 0; i < kAhead; ++i) std::swap(stages[i], stages[i + 1]);
      T::SyncStaggered();
      detail::Schedule<T, Scheduler::kInterwave>::Multiply(mma, fragments);
      T::SyncStaggered();
    }
    source.Settle();
    if (!late) T::SyncStaggered();
  }
};

}  // namespace quilt
