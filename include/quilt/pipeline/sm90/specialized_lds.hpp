// The roles of the warp-specialised pipeline talk through this LDS.
#pragma once

#include "quilt/pipeline/sm90/queues.hpp"
#include "quilt/pipeline/sm90/thin_multiply.hpp"
#include "quilt/pipeline/sm90/warpgroup_multiply.hpp"

namespace quilt::detail {

template <class TileNumerics, class Epilogue>
struct alignas(1024) SpecializedLds {
  using Numerics = TileNumerics;
  using Problem = typename Numerics::Problem;
  using T = typename Problem::Target;
  using Tma = TmaCopy<Problem>;
  using Scales = ScaleLoader<Numerics>;

  static constexpr int kWarpgroupThreads = 4 * T::kWaveSize;
  static constexpr int kCopierThreads = Tma::Maps::kLoadsA ? 0 : kWarpgroupThreads;
  using Shares = WarpgroupShares<Problem>;
  // Warpgroups that divide the columns form one wave group, so that an epilogue sees whole rows. Others form one each.
  static constexpr int kWaveGroups = Shares::kWarpgroups / Shares::kAcross;
  static constexpr int kWaveGroupThreads = Shares::kAcross * kWarpgroupThreads;
  using Staged = typename Epilogue::template Staged<Shares::kRows>;
  // An epilogue's arithmetic is too much for the storer, unless tiles are thin; and then consumers have no time for it.
  static constexpr bool kConsumersDrain = Staged::kByWaveGroup && !kMultipliesThin<Numerics>;

  // A Job tells the storer where a finished part of a tile is in the ring.
  struct alignas(16) Job {
    Staged staged{};
    unsigned index = 0;
    int offset = 0;
  };

  // Thin tiles use up a batch of bytes in about the time that it takes to come.
  static constexpr int kBatches = kMultipliesThin<Numerics> && Scales::kAsBytes ? 4 : 2;
  static constexpr int kRingBytes = (T::kLdsBytes - 1024 - kBatches * sizeof(typename Scales::Batch)) / 1024 * 1024;
  using Stages = Ring<T, kRingBytes>;

  // Returns the first warpgroup's rows, which no other's exceed. Warpgroups share rows evenly, in whole units.
  static constexpr int ShareOf(const Work& work) { return CeilDiv(work.rows, Shares::kDown * Tma::kUnit) * Tma::kUnit; }

  // A tile's entries in the ring are a stage for each step, and then scratch for each wave group.
  static constexpr int Steps(const Work& work) { return CeilDiv(work.depth, Problem::kTileK); }
  static constexpr int StageChunks(const Work& work) { return Tma::StageBytes(work.rows) / kChunkBytes; }
  static constexpr int ScratchChunks(const Work& work) {
    const int acc = Shares::kAlongK == 1 ? 0 : ShareOf(work) * Problem::kTileN * 4;
    return RoundUp(Max(Staged::ScratchBytes(ShareOf(work)), acc), Stages::kAlignment) / kChunkBytes;
  }

  // The storer, which is idle at first, calls Init and then both of these. The tile scheduler meets it only when it has
  // found the first tile. By then the others have fetched their code, which in a short launch takes much of the time.
  QUILT_DEVICE static void AwaitInit() {
    T::SyncNamed(kWaveGroups + 1, (Problem::kWaves + 3) * T::kWaveSize + kCopierThreads);
  }
  QUILT_DEVICE static void MeetScheduler() { T::SyncNamed(kWaveGroups + 2, 2 * T::kWaveSize); }
  QUILT_DEVICE void Init() {
    if (T::LaneId() != 0) return;
    constexpr int kConsumerThreads = kWaveGroups * kWaveGroupThreads;
    ring.Init(kCopierThreads, Problem::kWaves);
    tiles.Init(T::kWaveSize, kConsumerThreads + kCopierThreads + 2 * T::kWaveSize + 1);
    batches.Init((Scales::kAsBytes ? 2 : 1) * T::kWaveSize, kConsumerThreads);
    for (auto& queue : jobs) queue.Init(kWaveGroupThreads, T::kWaveSize);
    T::InitBarrier(&wanted, 1);
    T::PublishBarriers();
  }

  Stages ring;
  Channel<T, typename Scales::Batch, kBatches> batches;
  Channel<T, Work, 4> tiles;
  Array<Channel<T, Job, 2>, kWaveGroups> jobs;
  LdsBarrier wanted;  // the producer asks for the next tile
  Array<int, kWaveGroups> words;
};

}  // namespace quilt::detail
