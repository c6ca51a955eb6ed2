// What a tile needs besides its boxes of A and B: factors, which travel for several steps at a time because one
// step's would use four bytes of every sector that they touch.
#pragma once

#include "quilt/core/attributes.hpp"
#include "quilt/core/shape.hpp"
#include "quilt/problem/footprint.hpp"
#include "quilt/problem/work.hpp"
#include "quilt/tile/factor_copy.hpp"

namespace quilt::detail {

template <class Scaling>
class Sideband {
  using Problem = typename Scaling::Problem;
  using T = typename Problem::Target;
  static constexpr int kBlocks = 8;
  static constexpr int kSpan = 64;
  using Copy = FactorCopy<Scaling, T::kWaveSize, kBlocks, kSpan>;

 public:
  static constexpr bool kExists = Scaling::kBlocks;
  static constexpr int kSteps = kBlocks * Scaling::kDepth / Problem::kTileK;  // that one batch serves
  using Batch = typename Copy::Table;

  QUILT_DEVICE Sideband(const Group& group, const Work& work)
      : copy_(group, work, T::LaneId()), k_(work.k), lines_(Max(work.rows, Scaling::kByColumn ? Problem::kTileN : 0)) {}

  // One wave calls this for each batch in turn. `reserve` waits for room, which loads need not do.
  template <class Reserve>
  QUILT_DEVICE void CopyNext(Reserve reserve) {
    QUILT_NO_UNROLL
    for (int first = 0; first < lines_; first += kSpan) {
      const auto registers = copy_.Load(k_, first);
      copy_.Write(registers, reserve(), first);
    }
    k_ += kSteps * Problem::kTileK;
  }

 private:
  Copy copy_;
  int k_;
  int lines_;
};

}  // namespace quilt::detail
