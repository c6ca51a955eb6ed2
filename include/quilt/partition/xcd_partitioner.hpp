// DieLocalTilePartitioner is for chips that deal workgroups in turn to XCDs, each with its own L2. In every round of
// the launch each XCD gets a run of neighbouring tiles, however small the groups are.
#pragma once

#include "quilt/partition/tile_partitioners.hpp"

namespace quilt {

// Ids map to tiles by `Order`, which should not itself deal them to XCDs.
template <class Problem, class Order = GemmSpatiallyLocalTilePartitioner<Problem, 1, 4>,
          int kXcds = Problem::Target::kXcds>
struct DieLocalTilePartitioner : Order {
  static_assert(kXcds > 0, "the number of XCDs must be positive");
  using Order::Order;

  static constexpr int FirstId(int workgroup, int workgroups) {
    return detail::PlaceByXcd(workgroup, workgroups, kXcds);
  }
};

}  // namespace quilt
