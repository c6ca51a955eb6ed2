// The consumer warpgroups divide a tile among them.
#pragma once

#include "quilt/core/core.hpp"

namespace quilt::detail {

// They divide K if `waves` says so. Otherwise they divide B if it is too wide for one, is gated, or has four bits (so
// that each value is decoded once). Otherwise they divide the rows.
template <class Problem>
struct WarpgroupShares {
  static constexpr int kWarpgroups = CeilDiv(Problem::kWaves, 4);
  static constexpr int kAlongK = Problem::kWavesK;
  static constexpr int kAcross =
      kAlongK == 1 && (IsFourBit(Problem::kBType) || Problem::kTileN > 128 || Problem::kOptions.gated) ? kWarpgroups
                                                                                                       : 1;
  static constexpr int kDown = Max(kWarpgroups / kAlongK / kAcross, 1);
  static constexpr int kRows = Problem::kTileM / kDown;
  static constexpr int kColumns = Problem::kTileN / kAcross;
};

}  // namespace quilt::detail
