// CompV4Pipeline: for tiles bound by arithmetic, with LDS to spare. Two buffers, so one barrier a step.
#pragma once

#include <string_view>

#include "quilt/core/attributes.hpp"
#include "quilt/pipeline/schedule.hpp"
#include "quilt/pipeline/single_role.hpp"

namespace quilt {

template <class Problem, Scheduler kScheduler = Scheduler::kIntrawave>
struct CompV4Pipeline : detail::SingleRolePipeline<Problem, CompV4Pipeline<Problem, kScheduler>> {
  static constexpr std::string_view kName = "compv4";
  static constexpr int kLdsBuffers = 2;

  template <class Source, class Mma, class Buffers>
  QUILT_DEVICE static void Run(const Source& source, Mma& mma, Buffers& buffers) {
    using T = typename Problem::Target;
    using Schedule = detail::Schedule<T, kScheduler>;
    using Kind = detail::InstructionKind;
    typename Source::Stage even{buffers[0]};
    typename Source::Stage odd{buffers[1]};

    auto staged = source.LoadFirst();
    T::SyncWorkgroup();
    source.Write(staged, even);
    if (source.steps() > 1) {
      source.Load(1, staged);
      source.Write(staged, odd);
      source.Load(2, staged);
    }
    T::SyncWorkgroup();
    auto even_fragments = mma.Fetch(even);
    decltype(even_fragments) odd_fragments;

    // Step k is multiplied while k + 1 is read, k + 2 is written over k, and k + 3 is loaded.
    const auto step = [&](int k, auto& stage, const auto& fragments, const auto& next_stage, auto& next) QUILT_LAMBDA {
      T::SyncWorkgroup();
      next = mma.Fetch(next_stage);
      source.Write(staged, stage);
      source.Load(k + 3, staged);
      Schedule::Multiply(mma, fragments);

      Schedule::template Spread<Mma::kLdsReads, Mma::kMatrixInstructions / 2, Kind::kLdsRead>();
      Schedule::template Spread<Source::kLoads, Mma::kMatrixInstructions / 2, Kind::kLdsWrite, Kind::kGlobalRead>();
    };
    int k = 0;
    QUILT_NO_UNROLL
    for (; k + 2 < source.steps(); k += 2) {  // two at a time, because registers cannot be indexed
      step(k, even, even_fragments, odd, odd_fragments);
      step(k + 1, odd, odd_fragments, even, even_fragments);
    }

    Schedule::Multiply(mma, even_fragments);
    if (k + 1 == source.steps()) return;
    T::SyncWorkgroup();
    Schedule::Multiply(mma, mma.Fetch(odd));
  }
};

}  // namespace quilt
