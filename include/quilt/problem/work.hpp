// Work is one tile of one group, over one slice of K.
#pragma once

#include "quilt/core/core.hpp"

namespace quilt {

struct alignas(16) Work {
  int group = 0;
  int row = 0;
  int rows = 0;  // the true count; 0 when there is no more work
  int column = 0;
  int columns = 0;
  int k = 0;
  int depth = 0;
  int slice = 0;
  int slices = 1;
  int tile = 0;       // the same in all slices of a tile, and in no other tile
  int only_tile = 0;  // whether no other tile reads these columns of B
  int slot = -1;      // the tile's first stream-K slot for partials, or -1

  constexpr explicit operator bool() const { return rows != 0; }
};

namespace detail {

// A GroupSpan says where a group lies among the work ids of a launch. A source of groups finds it for an id.
struct GroupSpan {
  int group = 0;
  int first_id = 0;
  int first_row = 0;  // of A and E, when groups share them
  int rows = 0;  // 0 past the last id; first_id is then the number of ids, and depth and k_batch are the last group's
  int columns = 0;
  int depth = 0;
  int k_batch = 1;
  int first_k = 0;  // of A and B, when groups share them along K
};

// In a layer, a product may start before the kernel ahead of it has ended. This says what that one is still writing.
enum class Pending : std::uint8_t {
  kNothing,
  kActivations,  // A and its scales
  kRouting,      // the offsets, the ids and the counters too
};

// These words of the workspace start each launch as zeros. Kernels leave them so.
struct alignas(16) Counters {
  int ticket;
  // Arrival counters follow, for each wave group of each of stream-K's slots, and then of each tile that split-K cuts.
  constexpr int* Arrivals() { return &(this + 1)->ticket; }
};

}  // namespace detail
}  // namespace quilt
