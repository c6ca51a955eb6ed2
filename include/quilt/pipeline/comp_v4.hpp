// CompV4Pipeline is for compute-bound tiles with LDS to spare. It has two buffers, and so one barrier a step.
#pragma once

#include "quilt/pipeline/pipeline_base.hpp"
#include "quilt/pipeline/schedule.hpp"

namespace quilt {

template <class Problem, Scheduler kScheduler = Scheduler::kIntrawave>
struct CompV4Pipeline : PipelineBase<Problem, CompV4Pipeline<Problem, kScheduler>> {
  static constexpr std::string_view kName = "compv4";
  static constexpr int kLdsBuffers = 2;
  static constexpr bool kMayGoDirect = true;
  static constexpr bool kRefills = true;

  template <class Source, class Mma, class Buffers>
  QUILT_DEVICE static void Run(const Source& source, Mma& mma, Buffers& buffers) {
    using T = typename Problem::Target;
    using Schedule = detail::Schedule<T, kScheduler>;
    using Kind = detail::InstructionKind;
    constexpr int kReads = Mma::kLdsReads / Mma::kParts;
    constexpr int kHalfPart = Mma::kMatrixInstructions / Mma::kParts / 2;
    typename Source::Stage even{buffers.data()};
    typename Source::Stage odd{buffers.data() + 1};
    constexpr bool kFar = sizeof(buffers) > T::kLdsReach;
    Mma far = kFar ? mma.Rebased(sizeof(buffers[0])) : mma;
    const auto fetch = [&](const auto& stage, int part) QUILT_LAMBDA {
      return kFar && &stage == &odd ? far.Fetch(stage, part) : mma.Fetch(stage, part);
    };

    auto staged = source.LoadFirst();
    T::SyncWorkgroup();
    source.Write(staged, even);
    source.Reload(staged, 1);
    source.Write(staged, odd);
    source.Reload(staged, 2);
    source.Refill(odd, 1);
    source.Settle();
    T::SyncWorkgroup();
    auto current = mma.Fetch(even, 0);

    // Each part of a step is multiplied while the next is read. Once all of step k is in registers, k + 2 is written
    // over it and k + 3 is loaded.
    const auto step = [&](int k, auto& stage, const auto& next_stage) QUILT_LAMBDA {
      QUILT_UNROLL
      for (int part = 1; part < Mma::kParts; ++part) {
        T::AwaitLds();
        const auto next = fetch(stage, part);
        Schedule::Multiply(mma, std::exchange(current, next), part - 1);
        Schedule::template Spread<kReads, kHalfPart, Kind::kLdsRead>();
        T::ScheduleFence();
      }
      source.Settle();
      T::SyncWorkgroup();
      source.Write(staged, stage);
      source.Reload(staged, k + 3);
      const auto next = fetch(next_stage, 0);
      Schedule::Multiply(mma, std::exchange(current, next), Mma::kParts - 1);
      Schedule::template Spread<Source::kLoads, kHalfPart, Kind::kLdsWrite, Kind::kGlobalRead>();
      Schedule::template Spread<kReads, kHalfPart, Kind::kLdsRead>();
      T::ScheduleFence();
      source.Refill(stage, k + 2);
    };
    QUILT_NO_UNROLL
    for (int k = 0; k + 1 < source.steps(); k += 2) {  // two at a time, so that addresses in LDS are constants
      step(k, even, odd);
      step(k + 1, odd, even);
    }
    if (source.steps() % 2 == 0) return source.Settle();
    Schedule::Multiply(mma, current, 0);
    QUILT_UNROLL
    for (int part = 1; part < Mma::kParts; ++part) Schedule::Multiply(mma, mma.Fetch(even, part), part);
    source.Settle();
  }
};

}  // namespace quilt
