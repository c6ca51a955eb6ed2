// A ScaleWindow holds a thread's addresses among one operand's scales, so that a main loop needs no vector arithmetic
// to load them.
#pragma once

#include "quilt/quant/scale_view.hpp"
#include "quilt/tile/window.hpp"

namespace quilt::detail {

// The thread loads kLoads of the View's scales in a step. Each is a `Loaded` in memory, and waits as a `Held`.
template <class Problem, class View, int kLoads, class Loaded = typename View::Scale, class Held = Loaded>
class ScaleWindow {
  using T = typename Problem::Target;
  static constexpr int kStep = Problem::kTileK;

 public:
  // Load i is for the tile's row or column line(i), and for element `k` of a step.
  template <class Line>
  QUILT_DEVICE ScaleWindow(const View& view, int k, int end_k, Line line)
      : window_(view.Corner(), [&](int i) QUILT_LAMBDA { return view.OffsetOf(view.LineOf(line(i)), k); }),
        reaches_(Window<T, kLoads>::Reaches(view.OffsetOf(view.Lines(), end_k))),
        last_((end_k / kStep - 1) * kStep),
        block_bytes_(static_cast<std::uint32_t>(view.OffsetOf(0, View::kBlockDepth))) {
    // Like the corner, this must not stay in a vector register.
    if constexpr (T::kHasBuffers) block_bytes_ = T::Uniform(T::Opaque(static_cast<int>(block_bytes_)));
  }

  QUILT_DEVICE bool CanStream() const { return reaches_; }

  // It takes a whole step. Past the end, the shortest steps repeat the last, which takes fewer scalar instructions than
  // to load nothing.
  QUILT_DEVICE Array<Held, kLoads> Load(int first_k) const {
    constexpr bool kRepeats = kStep <= 128;
    const int k = kRepeats ? Min(first_k, last_) : first_k;
    const bool live = last_ >= (kRepeats ? 0 : k);
    const std::int64_t advance = std::int64_t{static_cast<unsigned>(k) / View::kBlockDepth} * block_bytes_;
    Array<Held, kLoads> scales;
    QUILT_UNROLL
    for (int i = 0; i < kLoads; ++i) scales[i] = window_.template Load<Loaded>(i, advance, true, live);
    return scales;
  }

 private:
  Window<T, kLoads> window_;
  bool reaches_;
  int last_;  // where the last whole step starts
  std::uint32_t block_bytes_;
};

template <class Problem, class View, class Loaded, class Held>
struct ScaleWindow<Problem, View, 0, Loaded, Held> {
  template <class Line>
  QUILT_DEVICE ScaleWindow(const View& /*view*/, int /*k*/, int /*end_k*/, Line /*line*/) {}
  QUILT_DEVICE static bool CanStream() { return true; }
  QUILT_DEVICE static Array<Held, 0> Load(int /*first_k*/) { return {}; }
};

}  // namespace quilt::detail
