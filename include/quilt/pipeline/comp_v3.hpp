// CompV3Pipeline is for compute-bound tiles. It has one LDS buffer and one step in flight, and reads fragments ahead.
#pragma once

#include "quilt/pipeline/pipeline_base.hpp"
#include "quilt/pipeline/schedule.hpp"

namespace quilt {

template <class Problem, Scheduler kScheduler = Scheduler::kIntrawave>
struct CompV3Pipeline : PipelineBase<Problem, CompV3Pipeline<Problem, kScheduler>> {
  static constexpr std::string_view kName = "compv3";

  template <class Source, class Mma, class Buffers>
  QUILT_DEVICE static void Run(const Source& source, Mma& mma, Buffers& buffers) {
    using T = typename Problem::Target;
    using Schedule = detail::Schedule<T, kScheduler>;
    using Kind = detail::InstructionKind;
    constexpr bool kLong = Mma::kMatrixInstructions > 64;
    // The two barriers come after these eighths of a step's multiplications.
    constexpr int kRead = 2;
    constexpr int kWritten = kLong ? 5 : 4;
    constexpr int kEighth = Mma::kMatrixInstructions / 8;
    typename Source::Stage stage{buffers.data()};

    auto staged = source.LoadFirst();
    T::SyncWorkgroup();
    source.Write(staged, stage);
    source.Reload(staged, 1);
    T::SyncWorkgroup();
    auto fragments = mma.Fetch(stage);
    Schedule::Multiply(mma, fragments, 0, kRead);

    // Step k is in registers, so its buffer can take step k + 1 while it is multiplied and k + 2 is loaded.
    QUILT_NO_UNROLL
    for (int k = 0; k + 1 < source.steps(); ++k) {
      T::SyncWorkgroup();
      source.Write(staged, stage);
      staged = source.Load(k + 2);
      Schedule::Multiply(mma, fragments, kRead, kWritten);
      Schedule::template Spread<Source::kLoads, (kWritten - kRead) * kEighth, Kind::kLdsWrite, Kind::kGlobalRead>();
      T::ScheduleFence();  // or the barrier would rise, and leave the writes nothing to hide behind

      T::SyncWorkgroup();
      Schedule::Multiply(mma, fragments, kWritten, 8);
      fragments = mma.Fetch(stage);
      Schedule::Multiply(mma, fragments, 0, kRead);
      // In a long step the compiler's own order starts the reads sooner, and waits less often.
      if constexpr (!kLong)
        Schedule::template Spread<Mma::kLdsReads, (8 - kWritten + kRead / 2) * kEighth, Kind::kLdsRead>();
      T::ScheduleFence();
    }
    Schedule::Multiply(mma, fragments, kRead, 8);
  }
};

}  // namespace quilt
