// In the portable pipelines all waves have one role, and form the epilogue's one wave group.
#pragma once

#include "quilt/problem/work.hpp"
#include "quilt/tile/k_slice_sum.hpp"
#include "quilt/tile/wave_tile.hpp"

namespace quilt::detail {

// The epilogue's scratch shares its LDS with the pipeline's `Buffers`.
template <class Numerics, class Epilogue, class Buffers>
class WholeWorkgroup {
  using Problem = typename Numerics::Problem;
  using T = typename Problem::Target;
  using Wave = WaveTile<Numerics>;
  using Acc = typename Wave::Acc;
  using Staged = typename Epilogue::template Staged<Problem::kTileM>;
  static constexpr int kThreads = Wave::kThreads;

 public:
  static constexpr bool kWalks = true;
  static constexpr int kConsumerThreads = kThreads;
  static constexpr int kCount = 1;
  static constexpr int kRows = Problem::kTileM;
  static constexpr int kScratchBytes = Max(Max<int>(sizeof(Buffers), Staged::kLeastScratchBytes),
                                           (Problem::kWavesK - 1) * Problem::kTileM * Problem::kTileN * 4);

  union Lds {
    Buffers buffers;
    alignas(128) Array<std::byte, kScratchBytes> scratch;
  };

  QUILT_DEVICE explicit WholeWorkgroup(Lds& lds) : lds_(lds) {}
  QUILT_DEVICE Buffers& buffers() { return lds_.buffers; }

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
  QUILT_DEVICE void Flush(const Group& group, const Work& work, const Staged& staged) {
    T::SyncWorkgroup();
    staged.template Drain<kThreads>(group, work, lds_.scratch.data(), Wave::Mine().thread);
  }

  // Waves along K that have handed their results on must still meet every barrier, so they move off the tile and
  // store nothing.
  template <class Finish>
  QUILT_DEVICE void Conclude(const Work& work, const decltype(Acc::fragments)& fragments, Finish finish) {
    const Wave wave = Wave::Mine();
    Acc acc{wave.rows, wave.columns, fragments};
    if constexpr (Problem::kWavesK > 1) {
      constexpr int kSliceThreads = kThreads / Problem::kWavesK;
      SumKSlices<T, Problem::kWavesK, kSliceThreads>(acc, wave.KSlice(), T::ThreadId() % kSliceThreads, Scratch(),
                                                     []() QUILT_LAMBDA { T::SyncWorkgroup(); });
      if (wave.KSlice() != 0) acc.rows.origin = 2 * Problem::kTileM, acc.columns.origin = 2 * Problem::kTileN;
    }
    finish(work, acc, *this);
    // Without this clang merges the loops of atomics with the next tile's, and takes its addresses for divergent.
    if constexpr (Problem::kOptions.store == StoreMode::kAtomicAdd) T::SyncWorkgroup();
  }

 private:
  Lds& lds_;
};

}  // namespace quilt::detail
