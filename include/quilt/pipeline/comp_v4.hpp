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
      source.Write(source.Load(1), odd);
      staged = source.Load(2);
    }
    T::SyncWorkgroup();
    auto fragments = mma.Fetch(even);

    // Step k is multiplied while k + 1 is read, k + 2 is written over k, and k + 3 is loaded. Each part of the next
    // step replaces the part just spent, so the compiler takes a second set of registers only where it has room.
    const auto step = [&](int k, auto& stage, const auto& next_stage) QUILT_LAMBDA {
      T::SyncWorkgroup();
      source.Write(staged, stage);
      staged = source.Load(k + 3);
      QUILT_UNROLL
      for (int part = 0; part < Mma::kParts; ++part) {
        Schedule::Multiply(mma, fragments[part]);
        fragments[part] = mma.Fetch(next_stage, part);
      }

      Schedule::template Spread<Source::kLoads, Mma::kMatrixInstructions / 2, Kind::kLdsWrite, Kind::kGlobalRead>();
      Schedule::template Spread<Mma::kLdsReads, Mma::kMatrixInstructions / 2, Kind::kLdsRead>();
    };
    QUILT_NO_UNROLL
    for (int k = 0; k + 1 < source.steps(); k += 2) {  // two at a time, because a stage may hold registers
      step(k, even, odd);
      if (k + 2 < source.steps()) step(k + 1, odd, even);
    }
    Schedule::Multiply(mma, fragments);
  }
};

}  // namespace quilt
