// Four helper waves serve the consumers of the warp-specialised pipeline. None of them runs the epilogue.
#pragma once

#include "quilt/problem/work.hpp"

namespace quilt::detail {

// The tile scheduler advances the walk and tells the other roles. It draws a tile only when asked, so that tiles go to
// the workgroups that will be free first.
template <class Lds>
struct TileSchedulerRole {
  using T = typename Lds::T;
  static constexpr bool kWalks = true;
  static constexpr Pending kAwaitsAtOnce = Pending::kRouting;
  static constexpr int kConsumerThreads = 0;
  Lds& lds;
  unsigned tiles = 0;

  template <class Walk>
  QUILT_DEVICE Work Follow(Walk& walk) {
    const Work work = walk.Next(*this);
    if (tiles == 0) Lds::MeetScheduler();
    lds.tiles.Send(tiles++, work, IsLeader());
    return work;
  }
  template <class Groups, class Finish>
  QUILT_DEVICE void Process(const Groups& /*groups*/, const Work& /*work*/, Finish /*finish*/) {
    T::Await(&lds.wanted, (tiles - 1) % 2);
  }

  QUILT_DEVICE static bool IsLeader() { return T::LaneId() == 0; }
  template <class Compute>
  QUILT_DEVICE static int FromLeader(Compute compute) {
    return T::Shuffle(IsLeader() ? compute() : 0, 0);
  }
};

template <class Lds>
struct Follower {
  static constexpr bool kWalks = false;
  static constexpr int kConsumerThreads = 0;
  Lds& lds;
  unsigned tiles = 0;

  template <class Walk>
  QUILT_DEVICE Work Follow(Walk& /*walk*/) {
    return lds.tiles.Receive(tiles++);
  }
};

// The producer is one thread, which fills the ring by TMA. Its loop must stay short, or it paces the whole workgroup.
template <class Lds>
struct ProducerRole : Follower<Lds> {
  using T = typename Lds::T;
  static constexpr int kSchedulingSteps = 6;  // about the time that a ticket and the first batch take
  typename Lds::Stages::Producer producer{};

  template <class Groups, class Finish>
  QUILT_DEVICE void Process(const Groups& groups, const Work& work, Finish /*finish*/) {
    auto& ring = this->lds.ring;
    const int steps = Lds::Steps(work);
    if (steps < kSchedulingSteps) T::Arrive(&this->lds.wanted);
    if (groups.pending() == Pending::kActivations && this->tiles == 1) [[unlikely]] {
      typename Lds::Tma(groups, work).PrefetchB(steps);
      T::AwaitPredecessor();
    }
    if (steps > 0) {
      typename Lds::Tma tma(groups, work);
      QUILT_NO_UNROLL
      for (int left = steps; left > 0; --left) {
        T::Arrive(&this->lds.wanted, left == kSchedulingSteps);
        const auto stage = Reserve(Lds::StageChunks(work));
        tma.CopyNext(ring.At(stage.offset), ring.Full(stage.index));
      }
    }
    QUILT_NO_UNROLL
    for (int each = 0; each < Lds::kWaveGroups; ++each) T::Arrive(ring.Full(Reserve(Lds::ScratchChunks(work)).index));
  }

  QUILT_DEVICE auto Reserve(int chunks) {
    const auto entry = producer.Reserve(this->lds.ring, chunks);
    if constexpr (Lds::kCopierThreads != 0) this->lds.ring.Open(entry.index);
    return entry;
  }
};

template <class Lds>
struct ScaleLoaderRole : Follower<Lds> {
  unsigned batches = 0;

  template <class Groups, class Finish>
  QUILT_DEVICE void Process(const Groups& groups, const Work& work, Finish /*finish*/) {
    if (Lds::Numerics::kScalesA && groups.pending() == Pending::kActivations) Lds::T::AwaitPredecessor();
    Lds::Scales::CopyAll(
        groups.View(work.group), work, [&]() -> auto& { return this->lds.batches.Reserve(batches); },
        [&] {
          if constexpr (Lds::Scales::kAsBytes) this->lds.batches.PublishCopies(batches);
          this->lds.batches.Publish(batches++);
        });
  }
};

// The storer moves finished tiles out of the ring while the consumers start on the next.
template <class Lds>
struct StorerRole : Follower<Lds> {
  using T = typename Lds::T;

  template <class Groups, class Finish>
  QUILT_DEVICE void Process(const Groups& groups, const Work& work, Finish /*finish*/) {
    if constexpr (requires { &Lds::Staged::PrefetchBias; }) Lds::Staged::PrefetchBias(groups.View(work.group), work);
    QUILT_NO_UNROLL
    for (int each = 0; each < Lds::kWaveGroups; ++each) {
      const auto job = this->lds.jobs[each].Receive(this->tiles - 1);
      if constexpr (!Lds::Staged::kByWaveGroup && Lds::Staged::kLeastScratchBytes != 0)
        Lds::Tma::Store(groups, work, job.staged, this->lds.ring.At(job.offset));
      if constexpr (Lds::Staged::kByWaveGroup && !Lds::kConsumersDrain) {
        if (job.staged.rows != 0)
          job.staged.template Drain<T::kWaveSize>(groups.View(work.group), work, this->lds.ring.At(job.offset),
                                                  T::LaneId());
      }
      T::SyncWave();
      this->lds.ring.Release(job.index, T::LaneId() < Lds::Problem::kWaves);
    }
  }
};

}  // namespace quilt::detail
