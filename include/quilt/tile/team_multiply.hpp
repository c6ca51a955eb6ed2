// Multiplies one stage into a team's accumulator with WGMMA, which four waves issue together and which reads LDS.
#pragma once

#include <array>
#include <cstddef>

#include "quilt/core/attributes.hpp"
#include "quilt/core/numbers.hpp"
#include "quilt/core/shape.hpp"
#include "quilt/core/vector.hpp"
#include "quilt/target/target.hpp"
#include "quilt/tile/accumulator.hpp"
#include "quilt/tile/box_copy.hpp"
#include "quilt/tile/sideband.hpp"

namespace quilt::detail {

// The team takes kRows rows and all of the tile's columns. The instruction's first operand comes in slabs of 64 rows.
// B takes that slot when the rows do not fill slabs, so that no work is spent on padding.
template <class Scaling, int kRows>
class TeamMultiply {
  using Problem = typename Scaling::Problem;
  using T = typename Problem::Target;
  using Atom = typename T::template Atom<Problem::kAType, Scaling::kDepth>;
  static constexpr int kSlab = 64;
  static constexpr int kRowChunks = kBoxRowBytes / kChunkBytes;
  static constexpr bool kTransposed = Problem::kShape.transpose_c == TransposeC::kAuto
                                          ? kRows % kSlab != 0 || kRows > Problem::kTileN
                                          : Problem::kShape.transpose_c == TransposeC::kYes;
  template <bool kFirst, int kExtent>
  using AxisFor =
      Axis<Atom, kFirst ? Slot::kFirst : Slot::kSecond, kExtent / (kFirst ? kSlab : 16), kFirst ? kSlab : 16>;

  // WGMMA adds FP8 products with only about 14 bits, so they are moved to float32 after at most 128.
  static constexpr bool kPromotes = Scaling::kBlocks || IsFloat8(Problem::kAType);
  static constexpr int kParts = Problem::kTileK / Scaling::kDepth;
  static constexpr int kPartBytes = kBoxRowBytes / kParts;

 public:
  using Sums =
      Accumulator<Atom, typename Scaling::Sum, AxisFor<!kTransposed, kRows>, AxisFor<kTransposed, Problem::kTileN>>;

  // `wave` counts within the team, and the team's rows start at `first_row` of the stage.
  QUILT_DEVICE TeamMultiply(int wave, int first_row)
      : sums_{{kTransposed ? 0 : 16 * wave, T::LaneId()}, {kTransposed ? 16 * wave : 0, T::LaneId()}},
        first_row_(first_row),
        a_offset_(T::Uniform((Problem::kTileN + first_row) * kRowChunks)) {}

  QUILT_DEVICE Sums& sums() { return sums_; }

  // `stage` is a matrix address, and `step` counts within the batch. Calls `meanwhile` while the last instructions
  // run, and `release` as soon as they have read the stage.
  template <class Meanwhile, class Release>
  QUILT_DEVICE void Multiply(int stage, const typename Sideband<Scaling>::Batch& batch, int step, Meanwhile meanwhile,
                             Release release) {
    constexpr int kSlabs = Sums::kFirstFragments;
    QUILT_UNROLL
    for (int part = 0; part < kParts; ++part) {
      typename Scaling::template Factors<Sums> factors;
      const int b = stage + part * kPartBytes / kChunkBytes;
      const int a = b + a_offset_;
      QUILT_UNROLL
      for (int slab = 0; slab < kSlabs; ++slab) {
        auto& results = Results(slab);
        const bool last = part == kParts - 1 && slab == kSlabs - 1;
        T::template StartMultiply<Problem::kAType, kPartBytes, !kPromotes>(
            (kTransposed ? b : a) + slab * kSlab * kRowChunks, kTransposed ? a : b, results);
        if (slab == 0 || last) T::SyncWave();  // or ptxas would put the reads below before the last instruction
        if (slab == 0) factors.Fetch(batch, step * kParts + part, sums_.rows, sums_.columns, first_row_);
        if (last) meanwhile();
        T::AwaitMultiply(results);
        if (last) release();
        if constexpr (kPromotes) Promote(factors, slab);
      }
    }
  }

 private:
  QUILT_DEVICE auto& Results(int slab) {
    if constexpr (kPromotes) {
      return products_;
    } else {
      return sums_.fragments[slab];
    }
  }

  template <class Factors>
  QUILT_DEVICE void Promote(const Factors& factors, int slab) {
    QUILT_UNROLL
    for (int i = 0; i < Sums::kSecondFragments; ++i) {
      factors.Promote(products_[i], kTransposed ? i : slab, kTransposed ? slab : i, sums_);
    }
    T::Pin(sums_.fragments[slab]);
  }

  Sums sums_;
  std::array<typename Sums::template FragmentOf<typename Scaling::Product>, kPromotes ? Sums::kSecondFragments : 0>
      products_;
  int first_row_;
  int a_offset_;
};

}  // namespace quilt::detail
