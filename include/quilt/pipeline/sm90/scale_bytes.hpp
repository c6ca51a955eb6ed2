// MX and NVFP4 weights have a byte of scale for every 32 weights or fewer. One wave could not widen so many in time, so
// they go to LDS as they are, and the consumers widen those that they use.
#pragma once

#include "quilt/quant/scaling.hpp"

namespace quilt::detail {

// It has kCount scales of each of a tile's columns, in the aligned chunks that they lie in. A column may start at any
// byte: gpt-oss's have 90.
template <class Scaling>
class alignas(16) ScaleBytes {
  using Problem = typename Scaling::Problem;
  using T = typename Problem::Target;
  using View = ScaleView<Problem, Scaling::kBScales, kBq>;
  static constexpr int kCount = 32;
  static constexpr int kChunks = kCount / kChunkBytes + 1;

 public:
  static constexpr int kDepth = kCount * Scaling::kBScales.k;

  // One wave starts to copy the scales from element `k` on. Those past `end` multiply zeros, and are zeros.
  QUILT_DEVICE void Start(const View& view, int k, int end) {
    const std::byte* const at = view.At(k);
    const int count = Min(CeilDiv(end - k, Scaling::kBScales.k), kCount);
    if (!view.StartsOnChunk()) [[unlikely]]
      return CopyCarefully(view, k, count);
    QUILT_UNROLL
    for (int pass = 0; pass < Problem::kTileN / T::kWaveSize; ++pass) {
      const int column = pass * T::kWaveSize + T::LaneId();
      const auto* const first = view.template Address<std::byte>(at, view.LineOf(column));
      const int lead = static_cast<int>(reinterpret_cast<std::uintptr_t>(first) % kChunkBytes);
      QUILT_UNROLL
      for (int i = 0; i < kChunks; ++i)
        T::CopyToLds(reinterpret_cast<const Chunk*>(first - lead) + i,
                     Min(Max(lead + count - i * kChunkBytes, 0), kChunkBytes), &chunks_[column][i]);
      T::StoreLds(&leads_[column], lead);
    }
  }

  QUILT_DEVICE const std::uint8_t* Column(int column) const {
    return reinterpret_cast<const std::uint8_t*>(chunks_[column].data()) + T::LoadLds(&leads_[column]);
  }

 private:
  QUILT_DEVICE void CopyCarefully(const View& view, int k, int count) {
    const int lane = T::LaneId();
    const std::byte* const at = view.At(k + Min(lane, count - 1) * Scaling::kBScales.k);
    QUILT_NO_UNROLL
    for (int column = 0; column < Problem::kTileN; ++column) {
      T::StoreLds(reinterpret_cast<std::uint8_t*>(chunks_[column].data()) + lane, view.Load(at, column).bits);
      if (lane == 0) T::StoreLds(&leads_[column], 0);
    }
  }

  Array<Array<Chunk, kChunks>, Problem::kTileN> chunks_;
  Array<int, Problem::kTileN> leads_;  // the bytes before each column's first
};

}  // namespace quilt::detail
