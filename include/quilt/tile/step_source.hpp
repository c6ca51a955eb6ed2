// StepSource brings all that one step of K needs from global memory, through registers, to a stage in LDS.
#pragma once

#include "quilt/quant/scale_copy.hpp"
#include "quilt/tile/preshuffled_copy.hpp"
#include "quilt/tile/sparse_copy.hpp"
#include "quilt/tile/transposing_copy.hpp"
#include "quilt/tile/wave_tile.hpp"

namespace quilt::detail {

// A pipeline runs through the steps that can be streamed in whole chunks, which is usually all. A ragged last step
// is served first, so that its main loop has no tests. Any other steps are left over, to be copied carefully.
template <class Scaling, bool kMayGoDirect>
class StepSource {
  using Problem = typename Scaling::Problem;
  using T = typename Problem::Target;
  using Wave = WaveTile<Scaling>;
  static constexpr int kStep = Problem::kTileK;
  static constexpr bool kPreshuffled = Problem::kOptions.preshuffled_b;

  template <Operand kOperand>
  using Dense = std::conditional_t<Wave::template kContiguousK<kOperand>, RowCopy<Wave, kOperand, kMayGoDirect>,
                                   TransposingCopy<Wave, kOperand>>;
  using ACopy = std::conditional_t<Problem::kOptions.sparse_a, SparseCopy<Wave>, Dense<kA>>;
  using BCopy = std::conditional_t<kPreshuffled, PreshuffledCopy<Wave>, Dense<kB>>;
  using Scales = ScaleCopy<Scaling, Wave::kThreads, kStep / Scaling::kDepth, Max(Problem::kTileM, Problem::kTileN)>;

 public:
  static constexpr int kLoads = ACopy::kLoads + BCopy::kLoads + Scales::kLoads;  // by each thread, in a step
  static constexpr bool kDirect = ACopy::kDirect || BCopy::kDirect;

  // There are two structs because [[no_unique_address]] makes nvcc 13 miscompute the size of an array of these.
  struct Tiles {
    typename ACopy::Tile a;
    typename BCopy::Tile b;
  };
  struct TilesAndScales : Tiles {
    typename Scales::Table scales;
  };
  using Lds = std::conditional_t<Scaling::kBlocks, TilesAndScales, Tiles>;

  // A Stage is a thread's handle on a buffer in LDS. What skips LDS waits beside it, in registers.
  struct Stage {
    Lds* lds;
    std::conditional_t<kPreshuffled, typename BCopy::Staged, std::false_type> b{};
  };

  struct Staged {
    typename ACopy::Staged a;
    typename BCopy::Staged b;
    typename Scales::Registers scales;
  };

  QUILT_DEVICE StepSource(const Group& group, const Work& work, const Wave& wave)
      : a_(group, work, wave), b_(group, work, wave), scales_(group, work, wave.thread) {
    const int tail = Problem::kOptions.pad_k ? work.depth % kStep : 0;
    const bool ragged =
        tail != 0 && tail * Min(BitsOf(Problem::kAType), BitsOf(Problem::kBType)) % (8 * kChunkBytes) == 0;
    steps_ = a_.CanStream() && b_.CanStream() ? work.depth / kStep + (ragged ? 1 : 0) : 0;
    first_ = ragged ? Step{work.k + work.depth - tail, tail} : Step{work.k, kStep};
    base_k_ = ragged ? work.k - kStep : work.k;
  }

  QUILT_DEVICE int steps() const { return steps_; }

  QUILT_DEVICE Staged LoadFirst() const { return Load(first_); }

  // Loads a later step, if there are at least two. Past the end, buffers load nothing and pointers repeat the last.
  QUILT_DEVICE Staged Load(int index) const {
    return Load(Step{base_k_ + (kBuffered ? index : Min(index, steps_ - 1)) * kStep, kStep});
  }
  // This one takes any number of steps. Where waits count loads, a test that depends on the index would spoil them.
  QUILT_DEVICE void Reload(Staged& staged, int index) const {
    if (kBuffered || (T::kHasBuffers ? steps_ > 1 : index < steps_)) staged = Load(index);
  }

  QUILT_DEVICE void Write(const Staged& staged, Stage& stage) const {
    // The scales come last, as they were loaded; but after a direct copy the wait for them would be one for it.
    if constexpr (Scaling::kBlocks && kDirect) scales_.Write(staged.scales, stage.lds->scales);
    a_.Write(staged.a, stage.lds->a);
    if constexpr (kPreshuffled) {
      stage.b = staged.b;
    } else {
      b_.Write(staged.b, stage.lds->b);
    }
    if constexpr (Scaling::kBlocks && !kDirect) scales_.Write(staged.scales, stage.lds->scales);
  }

  // Waits until what this thread has written is in LDS.
  QUILT_DEVICE static void Settle() {
    if constexpr (kDirect) T::AwaitCopies();
  }

  // Fills a stage with the step from `k`, whatever its alignment and length. This is slow.
  QUILT_DEVICE void CopyCarefully(int k, Stage& stage) const {
    a_.CopyCarefully(k, stage.lds->a);
    if constexpr (kPreshuffled) {
      stage.b = b_.LoadCarefully(k);
    } else {
      b_.CopyCarefully(k, stage.lds->b);
    }
    if constexpr (Scaling::kBlocks) scales_.Write(scales_.Load(k), stage.lds->scales);
    if constexpr (T::kCopiesWordsToLds) T::AwaitCopies();
  }

 private:
  static constexpr bool kBuffered = ACopy::kBuffered && BCopy::kBuffered;

  QUILT_DEVICE Staged Load(const Step& step) const { return {a_.Load(step), b_.Load(step), scales_.Load(step.k)}; }

  ACopy a_;
  BCopy b_;
  Scales scales_;
  int steps_;
  Step first_{};
  int base_k_;
};

}  // namespace quilt::detail
