// StreamKTilePartitioner: the tiles of a last wave that would leave workgroups idle are cut along K and shared among
// them all. Groups that give a k_batch keep it.
#pragma once

#include "quilt/core/rule.hpp"
#include "quilt/core/shape.hpp"
#include "quilt/partition/last_wave.hpp"
#include "quilt/partition/tile_partitioners.hpp"

namespace quilt {

// Ids map to tiles by `Order`. On average no workgroup gets less than kLeastDepth of K, which must pay for adding up.
template <class Problem, class Order = GemmSpatiallyLocalTilePartitioner<Problem, 1, 8>,
          int kLeastDepth = detail::kDefaultStreamDepth>
struct StreamKTilePartitioner : Order {
  QUILT_RULE(kValid,
             "StreamKTilePartitioner needs split_k on, a positive least depth, and an order that draws no tickets",
             Problem::kOptions.split_k&& kLeastDepth > 0 && !detail::DrawsTickets<Order>);
  using Order::Order;

  static constexpr int kStreamDepth = kLeastDepth;
  // More than a chip runs at once. The workspace holds two tiles of sums for each.
  static constexpr int kMaxSharers = detail::Min((1 << 23) / (Problem::kTileM * Problem::kTileN), 2048);
};

}  // namespace quilt
