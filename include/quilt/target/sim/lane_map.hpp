// A lane map tells the simulator where a matrix instruction keeps each element.
#pragma once

#include "quilt/core/core.hpp"

namespace quilt::detail::sim {

// A place is a lane, and a bit counted from the start of the operand's first register.
struct RegisterPlace {
  int lane = 0;
  int bit = 0;
};

// An element's place is the sum of one term for each set bit of its row and of its column.
struct LaneMap {
  std::vector<RegisterPlace> by_row_bit{};
  std::vector<RegisterPlace> by_column_bit{};

  // Returns the places of all elements, row by row.
  std::vector<RegisterPlace> Expand() const {
    std::vector<RegisterPlace> places(1);
    for (const auto* terms : {&by_column_bit, &by_row_bit}) {
      for (const RegisterPlace& term : *terms) {
        const std::size_t known = places.size();
        for (std::size_t i = 0; i < known; ++i)
          places.push_back({places[i].lane + term.lane, places[i].bit + term.bit});
      }
    }
    return places;
  }
};

// An instruction does acc (16 x 16) += first (16 x K) * second (K x 16). Only sparse instructions have `positions` (16
// x K).
struct LaneMaps {
  std::string_view family;
  int element_bytes;
  LaneMap first;
  LaneMap second;
  LaneMap acc;
  LaneMap positions{};
  bool mirrored = false;  // lanes 16 to 31 must repeat the operands of lanes 0 to 15
};

// AMD's tables end at CDNA3 and RDNA4. In the deeper instructions of CDNA4 and gfx1250 each 16 lanes take 16 bytes of K
// in turn, and the sums lie as on those chips.
inline std::vector<LaneMaps> NewerAmdLaneMaps() {
  const std::vector<RegisterPlace> lines = {{1, 0}, {2, 0}, {4, 0}, {8, 0}};
  const auto maps = [&](std::string_view family, int lanes, int element_bytes, int lane_bytes) {
    std::vector<RegisterPlace> depth;
    for (int bit = 8 * element_bytes; bit < 128; bit *= 2) depth.push_back({0, bit});
    for (int lane = 16; lane < lanes; lane *= 2) depth.push_back({lane, 0});
    for (int bit = 128; bit < 8 * lane_bytes; bit *= 2) depth.push_back({0, bit});
    const LaneMap wide = {{{0, 32}, {0, 64}, {16, 0}, {32, 0}}, lines};
    const LaneMap narrow = {{{0, 32}, {0, 64}, {0, 128}, {16, 0}}, lines};
    return LaneMaps{family, element_bytes, {lines, depth}, {depth, lines}, lanes == 64 ? wide : narrow};
  };
  return {maps("cdna4", 64, 2, 16),       maps("cdna4", 64, 1, 16),        maps("cdna4 f8f6f4", 64, 1, 32),
          maps("gfx125 half", 32, 2, 16), maps("gfx125 half", 32, 1, 16),  maps("gfx125", 32, 2, 32),
          maps("gfx125", 32, 1, 32),      maps("gfx125 f8f6f4", 32, 1, 64)};
}

// These are the fragments of the PTX manual's mma.m16n8k32 and mma.m16n8k16, two side by side.
inline std::vector<LaneMaps> PtxLaneMaps() {
  const LaneMap acc = {{{4, 0}, {8, 0}, {16, 0}, {0, 64}}, {{0, 32}, {1, 0}, {2, 0}, {0, 128}}};
  return {
      {.family = "ptx",
       .element_bytes = 1,
       .first = {{{4, 0}, {8, 0}, {16, 0}, {0, 32}}, {{0, 8}, {0, 16}, {1, 0}, {2, 0}, {0, 64}}},
       .second = {{{0, 8}, {0, 16}, {1, 0}, {2, 0}, {0, 32}}, {{4, 0}, {8, 0}, {16, 0}, {0, 64}}},
       .acc = acc},
      {.family = "ptx",
       .element_bytes = 2,
       .first = {{{4, 0}, {8, 0}, {16, 0}, {0, 32}}, {{0, 16}, {1, 0}, {2, 0}, {0, 64}}},
       .second = {{{0, 16}, {1, 0}, {2, 0}, {0, 32}}, {{4, 0}, {8, 0}, {16, 0}, {0, 64}}},
       .acc = acc},
  };
}

}  // namespace quilt::detail::sim
