// These partitioners wrap another's order of tiles, and change how workgroups take them.
#pragma once

#include "quilt/partition/last_wave.hpp"
#include "quilt/partition/tile_partitioners.hpp"

namespace quilt {

// Workgroups draw their next tile from a counter, so uneven groups do not leave them idle. The default order keeps
// the tiles that share columns of B together.
template <class Problem, class Order = GemmSpatiallyLocalTilePartitioner<Problem, 1, 8>>
struct TicketTilePartitioner : Order {
  using Order::Order;
  static constexpr bool kDrawsTickets = true;
};

// Stream-K cuts the tiles of an incomplete last wave along K, and shares them among all workgroups, unless their
// group gives a k_batch. On average no workgroup gets less than kLeastDepth of K, which must pay for adding up.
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

// A chip deals workgroups in turn to XCDs, each with its own L2. This gives each XCD a run of neighbouring tiles in
// every round, however small the groups are. `Order` should not itself deal them to XCDs.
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
