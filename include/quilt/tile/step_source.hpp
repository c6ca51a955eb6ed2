// Everything that one step of K needs, on its way from global memory through registers to a stage.
#pragma once

#include <type_traits>

#include "quilt/core/attributes.hpp"
#include "quilt/core/shape.hpp"
#include "quilt/problem/footprint.hpp"
#include "quilt/problem/work.hpp"
#include "quilt/tile/factor_copy.hpp"
#include "quilt/tile/preshuffled_copy.hpp"
#include "quilt/tile/row_copy.hpp"
#include "quilt/tile/transposing_copy.hpp"
#include "quilt/tile/wave_tile.hpp"

namespace quilt::detail {

// A pipeline runs through a stretch of steps, of which only the first is loaded with care; so its main loop has no
// tests. Usually one stretch is all of K, with a ragged last step served first. But if the operands cannot be read
// in whole chunks, each step is a stretch of its own.
template <class Scaling>
class StepSource {
  using Problem = typename Scaling::Problem;
  using T = typename Problem::Target;
  using Wave = WaveTile<Scaling>;
  static constexpr int kStep = Problem::kTileK;
  static constexpr bool kPreshuffled = Problem::kOptions.preshuffled_b;

  template <Operand kOperand, bool kContiguousK>
  using Dense = std::conditional_t<kContiguousK, RowCopy<Wave, kOperand>, TransposingCopy<Wave, kOperand>>;
  using ACopy = std::conditional_t<Problem::kOptions.sparse_a, SparseCopy<Wave>,
                                   Dense<kA, Problem::kOptions.a_layout == Layout::kRowMajor>>;
  using BCopy = std::conditional_t<kPreshuffled, PreshuffledCopy<Wave>,
                                   Dense<kB, Problem::kOptions.b_layout == Layout::kColumnMajor>>;
  using Factors = FactorCopy<Scaling, Wave::kThreads, kStep / Scaling::kDepth, Max(Problem::kTileM, Problem::kTileN)>;

 public:
  static constexpr int kLoads = ACopy::kLoads + BCopy::kLoads;  // by each thread, in a step

  // Two structs, because [[no_unique_address]] makes nvcc 13 miscompute the size of an array of these.
  struct Tiles {
    typename ACopy::Tile a;
    typename BCopy::Tile b;
  };
  struct TilesAndFactors : Tiles {
    typename Factors::Table factors;
  };
  using Lds = std::conditional_t<Scaling::kBlocks, TilesAndFactors, Tiles>;

  // A thread's handle on a buffer in LDS. What skips LDS waits beside it, in registers.
  struct Stage {
    Lds& lds;
    std::conditional_t<kPreshuffled, typename BCopy::Registers, std::false_type> b{};
  };

  struct Staged {
    typename ACopy::Registers a;
    typename BCopy::Registers b;
    typename Factors::Registers factors;
  };

  QUILT_DEVICE StepSource(const Group& group, const Work& work, const Wave& wave, bool overlap)
      : a_(group, work, wave), b_(group, work, wave), factors_(group, work, T::ThreadId()) {
    const int steps = CeilDiv(work.depth, kStep);
    const bool ragged = Problem::kOptions.pad_k && work.depth % kStep != 0;
    steps_ = overlap && a_.HasWholeChunks() && b_.HasWholeChunks() ? steps : 1;
    stretches_ = steps - steps_ + 1;
    first_k_ = ragged ? work.k + (steps - 1) * kStep : work.k;
    base_k_ = ragged ? work.k - kStep : work.k;
  }

  QUILT_DEVICE int steps() const { return steps_; }

  // False if there is none.
  QUILT_DEVICE bool NextStretch() {
    first_k_ = base_k_ += kStep;
    return --stretches_ > 0;
  }

  QUILT_DEVICE Staged LoadFirst() const { return LoadAt<true>(first_k_); }

  // Loads a later step of a stretch that has at least two. Past the end it repeats the last, from the cache.
  QUILT_DEVICE Staged Load(int step) const { return LoadAt<false>(base_k_ + Min(step, steps_ - 1) * kStep); }

  QUILT_DEVICE void Write(const Staged& staged, Stage& stage) const {
    ACopy::Write(staged.a, stage.lds.a);
    if constexpr (kPreshuffled) {
      stage.b = staged.b;
    } else {
      BCopy::Write(staged.b, stage.lds.b);
    }
    if constexpr (Scaling::kBlocks) factors_.Write(staged.factors, stage.lds.factors);
  }

 private:
  template <bool kCareful>
  QUILT_DEVICE Staged LoadAt(int k) const {
    return {a_.template Load<kCareful>(k), b_.template Load<kCareful>(k), factors_.Load(k)};
  }

  ACopy a_;
  BCopy b_;
  Factors factors_;
  int stretches_;
  int steps_;
  int first_k_;
  int base_k_;
};

}  // namespace quilt::detail
