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
  static constexpr int kThreads = Problem::kWaves * T::kWaveSize;
  static constexpr int kWaveGroups = 1;

  template <class Numerics, class Epilogue>
  class Roles {
    using Source = detail::StepSource<Numerics, Pipeline::kMayGoDirect>;
    using Buffers = detail::Array<typename Source::Lds, Pipeline::kLdsBuffers>;
    using Staged = typename Epilogue::template Staged<Problem::kTileM>;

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

    template <class Walk>
    QUILT_DEVICE Work Follow(Walk& walk) {
      return walk.Next(*this);
    }

    template <class Groups, class Finish>
    QUILT_DEVICE void Process(const Groups& groups, const Work& work, Finish finish) {
      const auto wave = detail::WaveTile<Numerics>::Mine();
      detail::BlockMultiply<Numerics> mma(wave);
      int k = 0;
      if constexpr (Pipeline::kStreams) {
        const Source source(groups.View(work.group), work, wave);
        if (source.steps() != 0) Pipeline::Run(source, mma, lds_.buffers);
        k = source.steps() * Problem::kTileK;
      }
      QUILT_NO_UNROLL
      for (; k < work.depth; k += Problem::kTileK) MultiplyLeftover(groups.View(work.group), work, work.k + k, mma);
      if constexpr (Problem::kWavesK > 1) SumAlongK(mma.acc(), wave.KSlice());
      finish(work, mma.acc(), *this);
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

    // Returns lDS that nobody else is still using.
    QUILT_DEVICE std::byte* Scratch() {
      T::SyncWorkgroup();
      return lds_.scratch.data();
    }

    // Moves the staged results out of the scratch.
    QUILT_DEVICE void Flush(const detail::Group& group, const Work& work, const Staged& staged) {
      T::SyncWorkgroup();
      staged.template Drain<kThreads>(group, work, lds_.scratch.data(), T::ThreadId());
    }

   private:
    QUILT_DEVICE explicit Roles(Lds& lds) : lds_(lds) {}

    // Waves that have handed their results on must still meet every barrier, so they move off the tile and store
    // nothing.
    template <class Acc>
    QUILT_DEVICE void SumAlongK(Acc& acc, int slice) {
      constexpr int kSliceThreads = kThreads / Problem::kWavesK;
      detail::SumKSlices<T, Problem::kWavesK, kSliceThreads>(acc, slice, T::ThreadId() % kSliceThreads, Scratch(),
                                                             []() QUILT_LAMBDA { T::SyncWorkgroup(); });
      if (slice == 0) return;
      acc.rows.origin = 2 * Problem::kTileM;
      acc.columns.origin = 2 * Problem::kTileN;
    }

    // It makes its own addresses, so that none stays in registers through the main loop.
    QUILT_DEVICE void MultiplyLeftover(const detail::Group& group, const Work& work, int k,
                                       detail::BlockMultiply<Numerics>& mma) {
      typename Source::Stage stage{lds_.buffers.data()};
      T::SyncWorkgroup();
      Source(group, work, detail::WaveTile<Numerics>::Mine()).CopyCarefully(k, stage);
      T::SyncWorkgroup();
      mma.Multiply(mma.Fetch(stage));
    }

    Lds& lds_;
  };
};

}  // namespace quilt
