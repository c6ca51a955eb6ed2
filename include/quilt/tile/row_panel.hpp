// A RowPanel keeps a tile's one row of A in LDS, many steps at a time, in the order that DirectLayout gives.
#pragma once

#include "quilt/tile/direct_layout.hpp"
#include "quilt/tile/quantized_run.hpp"

namespace quilt::detail {

// In memory the row has the type `From`. If that is not A's, it is quantized on its way.
template <class Scaling, class From>
class RowPanel {
  using Layout = DirectLayout<Scaling>;
  using Problem = typename Scaling::Problem;
  using T = typename Problem::Target;
  using A = typename Problem::ADataType;
  using Unit = typename Layout::Unit;
  using Run = RowRun<T, From>;
  static constexpr int kSize = SizeOf(Layout::kType);

 public:
  static constexpr int kDepth = 8192;

  // The whole workgroup calls this. Zeros follow the `count` elements, up to the end of a wave's step.
  QUILT_DEVICE void Fill(const From* from, int count, unsigned thread) {
    constexpr int kAtOnce = 4;
    constexpr int kStride = Layout::Wave::kThreads * kRunLength;
    const int length = RoundUp(Min(count, kDepth), Max(Layout::kStep, kQuantizedBlock));
    const int place = static_cast<int>(thread) * kRunLength;
    const int k = static_cast<int>(Layout::ElementAt(place));
    QUILT_NO_UNROLL
    for (int first = 0; first < length; first += kAtOnce * kStride) {
      Array<typename Run::Words, kAtOnce> loaded{};
      QUILT_UNROLL
      for (int i = 0; i < kAtOnce; ++i) {
        if (const int at = first + i * kStride + k; at < Min(count, kDepth)) {
          loaded[i] = Run::Join([&](int byte) QUILT_LAMBDA {
            return T::LoadGlobal(
                reinterpret_cast<const typename Run::Part*>(reinterpret_cast<const std::byte*>(from + at) + byte));
          });
        }
      }
      QUILT_UNROLL
      for (int i = 0; i < kAtOnce; ++i) {
        if (const int at = first + i * kStride; at < length) Put(loaded[i], at + place, at + place < length);
      }
    }
  }

  // Every row of the tile repeats this one. The step starts `start` elements into the panel.
  struct Step {
    const RowPanel& panel;
    unsigned start;
    int lane;

    QUILT_DEVICE Unit Read(int /*line*/, int unit) const {
      using Part = Packed<Min<int>(sizeof(Unit), kChunkBytes)>;
      const unsigned at = start + (unit * Layout::kSharers + Layout::Sharer(lane)) * Layout::kUnit;
      Array<Part, CeilDiv(sizeof(Unit), kChunkBytes)> parts;
      QUILT_UNROLL
      for (unsigned i = 0; i < parts.size(); ++i)
        parts[i] = T::LoadLds(reinterpret_cast<const Part*>(panel.bytes_.data() + at * kSize) + i);
      return std::bit_cast<Unit>(parts);
    }
    QUILT_DEVICE float Scale(int block) const {
      return T::LoadLds(&panel.scales_[(start + block * Layout::kBlock) / kQuantizedBlock]);
    }
  };

 private:
  QUILT_DEVICE void Put(const typename Run::Words& loaded, unsigned place, bool live) {
    typename RowRun<T, A>::Words words;
    if constexpr (std::is_same_v<From, A>) {
      words = loaded;
    } else {
      using Stored = std::conditional_t<Scaling::kPowersInA, Mx<A, kQuantizedBlock>, A>;
      const QuantizedRun<T, Stored> run(Run::Widen(loaded));
      words = run.words();
      if (live && place % kQuantizedBlock == 0)
        T::StoreLds(&scales_[place / kQuantizedBlock], static_cast<float>(run.scale()));
    }
    const auto wide = Layout::InDecodersOrder(Decode<T, Problem::kAType, Layout::kType>(words));
    if (live) T::StoreLds(reinterpret_cast<std::remove_const_t<decltype(wide)>*>(bytes_.data() + place * kSize), wide);
  }

  alignas(16) Array<std::byte, std::size_t{kDepth} * kSize> bytes_;
  Array<float, kDepth / kQuantizedBlock> scales_;
};

}  // namespace quilt::detail
