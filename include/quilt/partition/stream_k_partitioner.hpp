// StreamKTilePartitioner cuts the tiles of an incomplete last wave along K, and shares them among all workgroups.
// Groups that give a k_batch keep it.
#pragma once

#include "quilt/partition/last_wave.hpp"
#include "quilt/partition/tile_partitioners.hpp"

namespace quilt {

// Ids map to tiles by `Order`. On average no workgroup gets less than kLeastDepth of K, which must pay for adding up.
// At most kMaxWorkgroups workgroups share the last wave, and the workspace holds two tiles of partials for each.
template <class Problem, class Order = GemmSpatiallyLocalTilePartitioner<Problem, 1, 8>,
          int kLeastDepth = detail::kDefaultStreamDepth, int kMaxWorkgroups = detail::kDefaultStreamWorkgroups<Problem>>
struct StreamKTilePartitioner : Order {
  static_assert(kLeastDepth > 0 && kMaxWorkgroups > 0 && kMaxWorkgroups <= 2048,
                "StreamKTilePartitioner needs a positive least depth, and 1 to 2048 workgroups");
  using Order::Order;

  static constexpr int kStreamDepth = kLeastDepth;
  static constexpr int kStreamWorkgroups = kMaxWorkgroups;
};

}  // namespace quilt
