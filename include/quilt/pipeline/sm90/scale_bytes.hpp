// MX and NVFP4 weights have a byte of scale for every 32 weights or fewer. One wave could not widen so many in time, so
// they go to LDS as they are, and the consumers widen those that they use.
#pragma once

#include "quilt/quant/scaling.hpp"

namespace quilt::detail {

// It has kCount scales of each of a tile's columns, in the aligned words that they lie in. A column may start at any
// byte: gpt-oss's have 90.
template <class Scaling>
class alignas(16) ScaleBytes {
  using Problem = typename Scaling::Problem;
  using T = typename Problem::Target;
  using View = ScaleView<Problem, Scaling::kBScales, kBq>;
  static constexpr int kCount = 32;
  static constexpr int kWords = kCount / 4 + 1;

 public:
  static constexpr int kDepth = kCount * Scaling::kBScales.k;

  // One wave starts to copy the scales from element `k` on. Those past `end` multiply zeros, and are zeros.
  QUILT_DEVICE void Start(const View& view, int k, int end) {
    const std::byte* const at = view.At(k);
    const int count = Min(CeilDiv(end - k, Scaling::kBScales.k), kCount);
    const unsigned lane = T::LaneId();
    if (!view.LiesInWords()) [[unlikely]]
      return CopyCarefully(view, k, count);
    const auto copy = [&](int column, int word) QUILT_LAMBDA {
      const std::byte* const first = view.template Address<std::byte>(at, view.LineOf(column));
      const int lead = static_cast<int>(reinterpret_cast<std::uintptr_t>(first) % 4);
      T::CopyToLds(reinterpret_cast<const std::uint32_t*>(first - lead) + word, Min(Max(lead + count - 4 * word, 0), 4),
                   &words_[column][word]);
      return lead;
    };
    QUILT_NO_UNROLL
    for (int first = 0; first < Problem::kTileN; first += T::kWaveSize) {
      QUILT_UNROLL
      for (int pass = 0; pass < 8; ++pass) copy(first + pass * 4 + lane / 8, lane % 8);
      T::StoreLds(&leads_[first + lane], copy(first + lane, kWords - 1));
    }
  }

  QUILT_DEVICE const std::uint8_t* Column(int column) const {
    return reinterpret_cast<const std::uint8_t*>(words_[column].data()) + T::LoadLds(&leads_[column]);
  }

 private:
  QUILT_DEVICE void CopyCarefully(const View& view, int k, int count) {
    const int lane = T::LaneId();
    const std::byte* const at = view.At(k + Min(lane, count - 1) * Scaling::kBScales.k);
    QUILT_NO_UNROLL
    for (int column = 0; column < Problem::kTileN; ++column) {
      T::StoreLds(reinterpret_cast<std::uint8_t*>(words_[column].data()) + lane, view.Load(at, column).bits);
      if (lane == 0) T::StoreLds(&leads_[column], 0);
    }
  }

  Array<Array<std::uint32_t, kWords>, Problem::kTileN> words_;
  Array<int, Problem::kTileN> leads_;  // the bytes before each column's first
};

}  // namespace quilt::detail
