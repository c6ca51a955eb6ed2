// A consumer of the warp-specialised pipeline is a warpgroup that only multiplies, and then runs the epilogue.
#pragma once

#include "quilt/pipeline/sm90/thin_multiply.hpp"
#include "quilt/pipeline/sm90/warpgroup_multiply.hpp"
#include "quilt/tile/k_slice_sum.hpp"

namespace quilt::detail {

template <class Lds>
class ConsumerRole {
  using T = typename Lds::T;
  using Shares = typename Lds::Shares;
  static constexpr int kUnit = Lds::Tma::kUnit;

 public:
  static constexpr bool kWalks = false;
  static constexpr int kConsumerThreads = Lds::kWaveGroups * Lds::kWaveGroupThreads;
  // The epilogue sees this role as its wave group.
  static constexpr int kCount = Lds::kWaveGroups;
  static constexpr int kRows = Shares::kRows;
  static constexpr int kScratchBytes = Lds::Staged::ScratchBytes(kRows);
  static constexpr bool kStagesScales = Lds::Scales::kAtEnd;

  QUILT_DEVICE ConsumerRole(Lds& lds, int wave) : lds_(lds), wave_(wave) {}

  // The message stays in the channel until the tile is done, so that it need not stay in registers.
  template <class Walk>
  QUILT_DEVICE Work Follow(Walk& /*walk*/) {
    lds_.tiles.Acquire(tiles_);
    return lds_.tiles.Read(tiles_);
  }

  template <class Groups, class Finish>
  QUILT_DEVICE void Process(const Groups& groups, const Work& work, Finish finish) {
    // A warpgroup with no rows of its own repeats the first unit and stores nothing.
    const int rows = Min(RoundUp(work.rows, kUnit) - Down() * Lds::ShareOf(work), Lds::ShareOf(work));
    const int first_row = rows > 0 ? Down() * Lds::ShareOf(work) : 0;
    WithHeight<T, kUnit, kUnit, kRows>(T::Uniform(rows), [&](auto height) QUILT_LAMBDA {
      this->template MultiplyAndFinish<decltype(height)::value>(first_row, work, finish);
    });
    if constexpr (Lds::kConsumersDrain) Drain(groups);
    lds_.jobs[Index()].Send(tiles_, job_, IsLeader());
    if constexpr (kStagesScales) lds_.batches.Release(tiles_);
    lds_.tiles.Release(tiles_++);
  }

  QUILT_DEVICE int Index() const { return Shares::kAcross == 1 ? wave_ / 4 : 0; }
  QUILT_DEVICE static bool IsLeader() { return T::ThreadId() % Lds::kWaveGroupThreads == 0; }

  template <class Compute>
  QUILT_DEVICE int FromLeader(Compute compute) {
    T::SyncNamed(Index(), Lds::kWaveGroupThreads);
    if (IsLeader()) T::StoreLds(&lds_.words[Index()], compute());
    T::SyncNamed(Index(), Lds::kWaveGroupThreads);
    return T::LoadLds(&lds_.words[Index()]);
  }

  QUILT_DEVICE const auto& StagedScales() { return lds_.batches.Slot(tiles_); }
  QUILT_DEVICE int first_row() const { return first_row_; }  // within the tile
  QUILT_DEVICE std::byte* Scratch() { return lds_.ring.At(job_.offset); }
  QUILT_DEVICE void Flush(const Group& /*group*/, const Work& /*work*/, const typename Lds::Staged& staged) {
    T::FenceAsyncProxy();
    job_.staged = staged;
  }

 private:
  QUILT_DEVICE int Down() const { return Shares::kDown == 1 ? 0 : Index(); }

  // This is apart from Flush, which is compiled once for every WGMMA width.
  template <class Groups>
  QUILT_DEVICE void Drain(const Groups& groups) {
    if (job_.staged.rows == 0) return;
    T::SyncNamed(Index(), Lds::kWaveGroupThreads);
    const Work work = lds_.tiles.Read(tiles_);
    job_.staged.template Drain<Lds::kWaveGroupThreads>(groups.View(work.group), work, Scratch(),
                                                       T::ThreadId() % Lds::kWaveGroupThreads);
  }

  // The instruction's width is part of its name, so there is one loop for each.
  template <int kWidth, class Finish>
  QUILT_DEVICE void MultiplyAndFinish(int first_row, const Work& work, Finish finish) {
    WarpgroupMultiply<typename Lds::Numerics, kWidth> mma(wave_ / 4, wave_ % 4, first_row);
    const auto multiply = [&](auto&& with) QUILT_LAMBDA {
      Multiply(with, T::Uniform(Lds::Steps(work)), T::Uniform(Lds::StageChunks(work)));
    };
    if constexpr (kWidth == 16 && kMultipliesThin<typename Lds::Numerics>) {
      WithHeight<T, 8, 8, 16>(T::Uniform(work.rows), [&](auto height) QUILT_LAMBDA {
        multiply(ThinMultiply<typename Lds::Numerics, decltype(height)::value, typename decltype(mma)::Acc>(mma.acc()));
      });
    } else {
      multiply(mma);
    }

    Work mine = lds_.tiles.Read(tiles_);
    const int share = Lds::ShareOf(mine);
    typename Lds::Stages::Entry scratch{};
    QUILT_UNROLL
    for (int each = 0; each < kCount; ++each) {
      scratch = cursor_.Place(Lds::ScratchChunks(mine));
      if (each == Index()) job_ = {.index = scratch.index, .offset = scratch.offset};
    }
    lds_.ring.AwaitFull(job_.index);
    if constexpr (kStagesScales) lds_.batches.Acquire(tiles_);
    first_row_ = Down() * share;
    if constexpr (Shares::kAlongK > 1) {
      // They add up in the last warpgroup's scratch, which is released only after the first one's.
      SumKSlices<T, kCount, Lds::kWarpgroupThreads>(
          mma.acc(), Index(), T::ThreadId() % Lds::kWarpgroupThreads, lds_.ring.At(scratch.offset),
          []() QUILT_LAMBDA { T::SyncNamed(kCount, kCount * Lds::kWarpgroupThreads); });
      if (Index() != 0) return;
    } else if constexpr (Shares::kDown > 1) {
      mine.row += Min(first_row_, mine.rows - 1);
      mine.rows = Max(Min(mine.rows - first_row_, share), 0);
    }
    if (mine.rows > 0) finish(mine, mma.acc(), *this);
  }

  // Two warpgroups keep the matrix unit busy only if little else comes between their instructions. So the next stage is
  // placed, and its barrier tested, while the last instructions run.
  template <class Mma>
  QUILT_DEVICE void Multiply(Mma& mma, int steps, int stage_chunks) {
    auto& ring = lds_.ring;
    const int base = T::Uniform(T::MatrixAddress(ring.At(0)));
    typename Lds::Stages::Cursor cursor{static_cast<unsigned>(T::Uniform(static_cast<int>(cursor_.index))),
                                        T::Uniform(cursor_.head)};
    int offset = cursor.Fit(stage_chunks);
    bool ready = false;
    QUILT_NO_UNROLL
    for (; steps > 0; steps -= Lds::Scales::kSteps, ++batches_) {
      const auto& batch = Lds::Scales::kEachStep ? lds_.batches.Acquire(batches_) : lds_.batches.Slot(0);
      const int count = Min(steps, Lds::Scales::kSteps);
      int step = 0;
      QUILT_NO_UNROLL
      do {
        if (!ready) ring.AwaitFull(cursor.index);
        QUILT_NO_UNROLL
        do {
          const unsigned index = cursor.index;
          const auto look_ahead = [&]() QUILT_LAMBDA {
            cursor = {index + 1, offset + stage_chunks};
            offset = cursor.Fit(stage_chunks);
            ready = ring.IsFull(cursor.index);
          };
          mma.Multiply(base + offset, ring.At(offset), batch, step++, look_ahead,
                       [&]() QUILT_LAMBDA { ring.Release(index, T::LaneId() == 0); });
        } while (ready && step < count);
      } while (step < count);
      if constexpr (Lds::Scales::kEachStep) lds_.batches.Release(batches_);
    }
    cursor_ = cursor;
  }

  Lds& lds_;
  int wave_;
  int first_row_ = 0;
  unsigned tiles_ = 0;
  unsigned batches_ = 0;
  typename Lds::Stages::Cursor cursor_;
  typename Lds::Job job_;
};

}  // namespace quilt::detail
