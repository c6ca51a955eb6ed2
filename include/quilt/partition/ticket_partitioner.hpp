// TicketTilePartitioner has workgroups draw their next tile from a counter, so uneven groups do not leave them idle.
#pragma once

#include "quilt/partition/tile_partitioners.hpp"

namespace quilt {

// Ids map to tiles by `Order`. The default keeps the tiles that share columns of B together.
template <class Problem, class Order = GemmSpatiallyLocalTilePartitioner<Problem, 1, 8>>
struct TicketTilePartitioner : Order {
  using Order::Order;
  static constexpr bool kDrawsTickets = true;
};

}  // namespace quilt
