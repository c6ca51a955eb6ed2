// StepSource brings all that one step of K needs from global memory, through registers, to a stage in LDS.
#pragma once

#include "quilt/tile/mx_scale_copy.hpp"
#include "quilt/tile/preshuffled_copy.hpp"
#include "quilt/tile/scale_copy.hpp"
#include "quilt/tile/sparse_copy.hpp"
#include "quilt/tile/transposing_copy.hpp"
#include "quilt/tile/wave_tile.hpp"

namespace quilt::detail {

// It covers a run of a tile's steps, of which only the first may be ragged, so that main loops have no tests. That is
// the step in which B starts, or else the tile's last. If steps cannot be streamed in chunks, it covers just one, which
// is then copied carefully.
template <class Scaling, bool kStreams, bool kMayGoDirect, bool kRefills>
class StepSource {
  using Problem = typename Scaling::Problem;
  using T = typename Problem::Target;
  using Wave = WaveTile<Scaling>;
  static constexpr int kStep = Problem::kTileK;
  static constexpr bool kPreshuffled = Problem::kOptions.preshuffled_b;
  static constexpr bool kLateB = kPreshuffled && kRefills;

  template <Operand kOperand>
  using Dense = std::conditional_t<Wave::template kContiguousK<kOperand>, RowCopy<Wave, kOperand, kMayGoDirect>,
                                   TransposingCopy<Wave, kOperand>>;
  using ACopy = std::conditional_t<Problem::kOptions.sparse_a, SparseCopy<Wave>, Dense<kA>>;
  using BCopy = std::conditional_t<kPreshuffled, PreshuffledCopy<Wave>, Dense<kB>>;
  using Scales = std::conditional_t<
      Scaling::kInInstruction, MxScaleCopy<Scaling, Wave::kThreads>,
      ScaleCopy<Scaling, Wave::kThreads, kStep / Scaling::kDepth, Max(Problem::kTileM, Problem::kTileN)>>;

 public:
  static constexpr int kLoads =
      ACopy::kLoads + (kLateB ? 0 : BCopy::kLoads) + Scales::kLoads;  // by each thread, in a step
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
    bool first;
  };

  // The run starts at `k`, and has no steps if that is the tile's end.
  QUILT_DEVICE StepSource(const Group& group, const Work& work, int k, const Wave& wave)
      : a_(group, work, wave), b_(group, work, wave), scales_(group, work, wave.thread) {
    const int end = work.k + work.depth;
    const int skipped = GlobalTile<Problem, kB>(group, work).skipped;
    if (skipped < end) k = Max(k, skipped / kStep * kStep);
    const int whole = Max(end - k, 0) / kStep;
    const int tail = Problem::kOptions.pad_k ? Max(end - k, 0) % kStep : 0;
    const bool ends = CanStreamEnds(a_) && CanStreamEnds(b_);
    const bool rotates = tail != 0 && ends && (skipped <= k || whole == 0);
    const bool streams = kStreams && a_.CanStream() && b_.CanStream() && scales_.CanStream() &&
                         (skipped <= k || (ends && skipped < end));
    steps_ = streams ? whole + (rotates ? 1 : 0) : 0;
    first_ = rotates && streams ? Step{end - tail, tail} : Step{k, kStep};
    base_k_ = rotates ? k - kStep : k;
    end_ = k + Max(steps_, 1) * kStep;
  }

  QUILT_DEVICE void StartFirst() { loaded_ = {LoadFirst(a_), LoadFirst(b_), scales_.Load(first_.k)}; }

  QUILT_DEVICE int steps() const { return steps_; }
  QUILT_DEVICE int end() const { return end_; }  // where the next run starts

  // Frees the first step's registers, which clang would else keep for the loops of other heights.
  QUILT_DEVICE void Discard() { loaded_ = {}; }

  // Returns a source that need bring only the first rows of A.
  QUILT_DEVICE StepSource Top(int rows) const {
    StepSource top = *this;
    if constexpr (kCopiesRows<ACopy>) top.a_.Shorten(rows);
    return top;
  }

  QUILT_DEVICE Staged LoadFirst() const { return {Take(a_, loaded_.a), Take(b_, loaded_.b), loaded_.scales, true}; }

  // Loads a later step, if there are at least two. Past the end, buffers load nothing and pointers repeat the last.
  QUILT_DEVICE Staged Load(int index) const {
    const Step step = Later(index);
    return {a_.Load(step), kLateB ? typename BCopy::Staged{} : b_.Load(step), scales_.Stream(step.k), false};
  }
  // This one takes any number of steps.
  QUILT_DEVICE void Reload(Staged& staged, int index) const {
    if (MayLoad(index)) staged = Load(index);
    staged.first = false;
  }
  // With kRefills, a B that skips LDS goes straight to a stage that has been multiplied, so no register is copied.
  QUILT_DEVICE void Refill(Stage& stage, int index) const {
    if constexpr (kLateB) {
      if (MayLoad(index)) stage.b = b_.Load(Later(index));
    }
  }

  QUILT_DEVICE void Write(const Staged& staged, Stage& stage) const {
    // The scales come last, as they were loaded; but after a direct copy the wait for them would be one for it.
    if constexpr (Scaling::kBlocks && kDirect) scales_.Write(staged.scales, stage.lds->scales);
    Write(a_, staged.a, loaded_.a, staged.first, stage.lds->a);
    if constexpr (kPreshuffled) {
      if (!kLateB || staged.first) stage.b = staged.b;
    } else {
      Write(b_, staged.b, loaded_.b, staged.first, stage.lds->b);
    }
    if constexpr (Scaling::kBlocks && !kDirect) scales_.Write(staged.scales, stage.lds->scales);
  }

  // Waits until what this thread has written is in LDS.
  QUILT_DEVICE static void Settle() {
    if constexpr (kDirect) T::AwaitCopies();
  }

  // Fills a stage with the one step of a run that cannot be streamed. This is slow.
  QUILT_DEVICE void CopyCarefully(Stage& stage) const {
    const int k = first_.k;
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

  QUILT_DEVICE Step Later(int index) const {
    return {base_k_ + (kBuffered ? index : Min(index, steps_ - 1)) * kStep, kStep};
  }
  // Where waits count loads, a test that depends on the index would spoil them.
  QUILT_DEVICE bool MayLoad(int index) const { return kBuffered || (T::kHasBuffers ? steps_ > 1 : index < steps_); }

  // Only a RowCopy treats the first step apart. The others can end anywhere.
  template <class Copy>
  static constexpr bool kCopiesRows =
      std::is_same_v<Copy, RowCopy<Wave, kA, kMayGoDirect>> || std::is_same_v<Copy, RowCopy<Wave, kB, kMayGoDirect>>;

  template <class Copy>
  QUILT_DEVICE static bool CanStreamEnds(const Copy& copy) {
    if constexpr (kCopiesRows<Copy>) return copy.CanStreamEnds();
    return true;
  }
  template <class Copy>
  QUILT_DEVICE typename Copy::First LoadFirst(const Copy& copy) const {
    if constexpr (kCopiesRows<Copy>) {
      return copy.LoadFirst(first_);
    } else {
      return copy.Load(first_);
    }
  }
  template <class Copy>
  QUILT_DEVICE typename Copy::Staged Take(const Copy& copy, const typename Copy::First& loaded) const {
    if constexpr (Copy::kDirect) {
      return {first_.k, 0};
    } else if constexpr (kCopiesRows<Copy>) {
      return copy.Trim(loaded, first_);
    } else {
      return loaded;
    }
  }
  template <class Copy>
  QUILT_DEVICE void Write(const Copy& copy, const typename Copy::Staged& staged, const typename Copy::First& loaded,
                          bool first, typename Copy::Tile& tile) const {
    if constexpr (Copy::kDirect) {
      if (first) return copy.Write(copy.Trim(loaded, first_), tile);
    }
    copy.Write(staged, tile);
  }

  ACopy a_;
  BCopy b_;
  Scales scales_;
  int steps_;
  Step first_{};
  int base_k_;
  int end_;
  struct {
    typename ACopy::First a;
    typename BCopy::First b;
    typename Scales::Registers scales;
  } loaded_{};
};

}  // namespace quilt::detail
