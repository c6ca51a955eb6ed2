// The primitives that only AMD's chips have, on the simulator.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "quilt/core/vector.hpp"
#include "quilt/target/sim/device.hpp"
#include "quilt/target/sim/fault.hpp"
#include "quilt/target/target.hpp"

namespace quilt::detail::sim {

template <class Traits>
struct AmdDevice : Device<Traits> {
  template <class Value>
  static Value LoadBuffer(const std::byte* base, int lane_offset, int offset, bool live,
                          Place place = Place::current()) {
    if (!live || lane_offset < 0) return {};
    if (offset < 0 || std::int64_t{lane_offset} + offset >= kBufferBytes)
      throw Fault("a buffer offset overflows at " + Describe(place));
    return AmdDevice::LoadGlobal(reinterpret_cast<const Value*>(base + lane_offset + offset), place);
  }

  [[gnu::noinline]] static void CopyToLds(const std::byte* base, int lane_offset, int offset, bool live, Chunk* to,
                                          int skip, Place place = Place::current()) {
    const auto chunk = LoadBuffer<Chunk>(base, lane_offset + skip * 1024, offset, live, place);
    Here().async.StartDirect(Here().Current(), chunk, to + skip * 1024 / kChunkBytes + AmdDevice::LaneId(), place);
  }

  template <int kSize>
  [[gnu::noinline]] static Packed<8> LoadTransposed(const Packed<8>* from, Place place = Place::current()) {
    using Bytes = std::array<std::byte, 8>;
    const auto lanes = AmdDevice::Gather(std::bit_cast<Bytes>(AmdDevice::LoadLds(from, place)), place);
    const int lane = AmdDevice::LaneId();
    Bytes column{};
    for (int i = 0; i < 8; ++i) {
      const int byte = (i / kSize * 16 + lane % 16) * kSize + i % kSize;
      column[i] = lanes[lane / 16 * 16 + byte / 8][byte % 8];
    }
    return std::bit_cast<Packed<8>>(column);
  }
};

}  // namespace quilt::detail::sim
