// PipelineBase gives a pipeline all that it needs but its loop over K. All its waves both load and multiply.
#pragma once

#include "quilt/pipeline/whole_workgroup.hpp"
#include "quilt/tile/block_multiply.hpp"
#include "quilt/tile/step_source.hpp"

namespace quilt {

// `Pipeline` adds a static Run(source, mma, buffers), which multiplies source.steps() steps, at least one. Run must
// synchronize before it first writes to LDS, because the previous tile's epilogue may still be reading there.
template <class GemmProblem, class Pipeline>
struct PipelineBase {
  using Problem = GemmProblem;
  using T = typename Problem::Target;
  struct Maps {};
  static constexpr std::string_view kName = "custom";
  static constexpr int kLdsBuffers = 1;
  static constexpr bool kValid = true;
  static constexpr bool kStreams = true;
  static constexpr bool kMayGoDirect = false;  // writes may take a step to land, and Run calls source.Settle()
  static constexpr bool kRefills = false;      // Run calls source.Refill() for every step but the first
  static constexpr int kThreads = Problem::kWaves * T::kWaveSize;
  static constexpr int kWaveGroups = 1;
  static constexpr detail::WayOfB kWayOfB = detail::WayOfB::kWidenedForLds;

  template <class Numerics, class Self = Pipeline>
  using SourceFor = detail::StepSource<Numerics, Self::kStreams, Self::kMayGoDirect, Self::kRefills>;
  template <class Numerics, class Epilogue, class Self = Pipeline>
  using Waves = detail::WholeWorkgroup<Numerics, Epilogue,
                                       detail::Array<typename SourceFor<Numerics, Self>::Lds, Self::kLdsBuffers>>;

  template <class Numerics, class Epilogue>
  class Roles : public Waves<Numerics, Epilogue> {
    using Base = Waves<Numerics, Epilogue>;
    using Wave = detail::WaveTile<Numerics>;
    using Acc = typename Wave::Acc;
    using Source = SourceFor<Numerics>;
    // A larger accumulator leaves the epilogue no registers for a step.
    static constexpr bool kStartsEarly = Pipeline::kStreams && sizeof(Acc::fragments) <= 128 * 4;

   public:
    using Base::Base;
    static constexpr detail::Pending kAwaitsAtOnce = detail::Pending::kActivations;

    template <class Groups, class Body>
    QUILT_DEVICE static void WithRole(typename Base::Lds& lds, const Groups& /*groups*/, Body body) {
      Roles role(lds);
      body(role);
    }

    // A Source covers a run of steps, which is usually a whole tile, and its first loads are in flight during the
    // epilogue of the tile before.
    template <class Groups, class Walk, class Finish>
    QUILT_DEVICE static void Play(Roles& role, const Groups& groups, Walk& walk, Finish finish) {
      Work work{};
      decltype(Acc::fragments) fragments{};
      QUILT_NO_UNROLL
      for (int k = 0;;) {
        Work done{};
        Work next = work;
        if (k >= work.k + work.depth) {
          done = work;
          next = walk.Next(role);
          if (!next && !done) return;
          if (next) work = next, k = next.k;
        }
        const Wave wave = Wave::Mine();
        Source source(groups.View(work.group), work, k, wave);
        if (kStartsEarly && source.steps() != 0) source.StartFirst();
        if (done) {
          role.Conclude(done, fragments, finish);
          fragments = {};
        }
        if (!next) return;

        Acc acc{wave.rows, wave.columns, fragments};
        detail::Either<T>(
            source.steps() == 0,
            [&]() QUILT_LAMBDA {
              if (k < work.k + work.depth) role.MultiplyCarefully(source, wave, acc);
            },
            [&]() QUILT_LAMBDA { role.Stream(source, wave, work.rows, acc); });
        fragments = acc.fragments;
        k = source.end();
      }
    }

   private:
    QUILT_DEVICE void Stream(Source& source, const Wave& wave, int rows, Acc& acc) {
      if constexpr (Pipeline::kStreams) {
        constexpr detail::TileRows kHeights = detail::RowsOf(Problem::kShape);
        detail::WithHeight<T, kHeights.least, kHeights.step, kHeights.most>(rows, [&](auto height) QUILT_LAMBDA {
          detail::BlockMultiply<Numerics, decltype(height)::value> mma(wave, acc);
          if constexpr (!kStartsEarly) source.StartFirst();
          Pipeline::Run(source.Top(decltype(height)::value), mma, this->buffers());
          source.Discard();
        });
      }
    }

    QUILT_DEVICE void MultiplyCarefully(const Source& source, const Wave& wave, Acc& acc) {
      detail::BlockMultiply<Numerics, Problem::kTileM> mma(wave, acc);
      typename Source::Stage stage{this->buffers().data()};
      T::SyncWorkgroup();
      source.CopyCarefully(stage);
      T::SyncWorkgroup();
      QUILT_UNROLL
      for (int part = 0; part < decltype(mma)::kParts; ++part) mma.Multiply(mma.Fetch(stage, part), part);
    }
  };
};

}  // namespace quilt
