// PipelineBase gives a pipeline all that it needs but its loop over K. All its waves both load and multiply.
#pragma once

#include "quilt/tile/block_multiply.hpp"
#include "quilt/tile/k_slice_sum.hpp"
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

  template <class Numerics, class Epilogue>
  class Roles {
    using Wave = detail::WaveTile<Numerics>;
    using Acc = typename Wave::Acc;
    using Source = detail::StepSource<Numerics, Pipeline::kStreams, Pipeline::kMayGoDirect, Pipeline::kRefills>;
    using Buffers = detail::Array<typename Source::Lds, Pipeline::kLdsBuffers>;
    using Staged = typename Epilogue::template Staged<Problem::kTileM>;
    // A larger accumulator leaves the epilogue no registers for a step.
    static constexpr bool kStartsEarly = Pipeline::kStreams && sizeof(Acc::fragments) <= 128 * 4;

   public:
    // All waves have one role, and form the epilogue's one wave group.
    static constexpr bool kWalks = true;
    static constexpr int kConsumerThreads = kThreads;
    static constexpr int kCount = 1;
    static constexpr int kRows = Problem::kTileM;
    static constexpr int kScratchBytes = detail::Max(detail::Max<int>(sizeof(Buffers), Staged::kLeastScratchBytes),
                                                     (Problem::kWavesK - 1) * Problem::kTileM * Problem::kTileN * 4);

    union Lds {
      Buffers buffers;
      alignas(128) detail::Array<std::byte, kScratchBytes> scratch;
    };

    template <class Groups, class Body>
    QUILT_DEVICE static void WithRole(Lds& lds, const Groups& /*groups*/, Body body) {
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

    QUILT_DEVICE static int Index() { return 0; }
    QUILT_DEVICE static bool IsLeader() { return T::ThreadId() == 0; }

    // Returns the result of `compute`, which one thread runs after all have come here.
    template <class Compute>
    QUILT_DEVICE int FromLeader(Compute compute) {
      int* const word = reinterpret_cast<int*>(Scratch());
      if (IsLeader()) T::StoreLds(word, compute());
      T::SyncWorkgroup();
      return T::Uniform(T::LoadLds(word));
    }

    // Returns LDS that nobody else is still using.
    QUILT_DEVICE std::byte* Scratch() {
      T::SyncWorkgroup();
      return lds_.scratch.data();
    }

    // Moves the staged results out of the scratch.
    QUILT_DEVICE void Flush(const detail::Group& group, const Work& work, const Staged& staged) {
      T::SyncWorkgroup();
      staged.template Drain<kThreads>(group, work, lds_.scratch.data(), Wave::Mine().thread);
    }

   private:
    QUILT_DEVICE explicit Roles(Lds& lds) : lds_(lds) {}

    QUILT_DEVICE void Stream(Source& source, const Wave& wave, int rows, Acc& acc) {
      if constexpr (Pipeline::kStreams) {
        constexpr detail::TileRows kHeights = detail::RowsOf(Problem::kShape);
        detail::WithHeight<T, kHeights.least, kHeights.step, kHeights.most>(rows, [&](auto height) QUILT_LAMBDA {
          detail::BlockMultiply<Numerics, decltype(height)::value> mma(wave, acc);
          if constexpr (!kStartsEarly) source.StartFirst();
          Pipeline::Run(source.Top(decltype(height)::value), mma, lds_.buffers);
          source.Discard();
        });
      }
    }

    QUILT_DEVICE void MultiplyCarefully(const Source& source, const Wave& wave, Acc& acc) {
      detail::BlockMultiply<Numerics, Problem::kTileM> mma(wave, acc);
      typename Source::Stage stage{lds_.buffers.data()};
      T::SyncWorkgroup();
      source.CopyCarefully(stage);
      T::SyncWorkgroup();
      QUILT_UNROLL
      for (int part = 0; part < decltype(mma)::kParts; ++part) mma.Multiply(mma.Fetch(stage, part), part);
    }

    // Waves along K that have handed their results on must still meet every barrier, so they move off the tile and
    // store nothing.
    template <class Finish>
    QUILT_DEVICE void Conclude(const Work& work, const decltype(Acc::fragments)& fragments, Finish finish) {
      const Wave wave = Wave::Mine();
      Acc acc{wave.rows, wave.columns, fragments};
      if constexpr (Problem::kWavesK > 1) {
        constexpr int kSliceThreads = kThreads / Problem::kWavesK;
        detail::SumKSlices<T, Problem::kWavesK, kSliceThreads>(acc, wave.KSlice(), T::ThreadId() % kSliceThreads,
                                                               Scratch(), []() QUILT_LAMBDA { T::SyncWorkgroup(); });
        if (wave.KSlice() != 0) acc.rows.origin = 2 * Problem::kTileM, acc.columns.origin = 2 * Problem::kTileN;
      }
      finish(work, acc, *this);
    }

    Lds& lds_;
  };
};

}  // namespace quilt
