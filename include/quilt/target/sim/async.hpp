// This simulates asynchronous copies to and from LDS, and mbarriers. A copy lands only when someone awaits it.
#pragma once

#include <map>

#include "quilt/target/nvptx/async.hpp"
#include "quilt/target/sim/lds.hpp"
#include "quilt/target/sim/memory.hpp"

namespace quilt::detail::sim {

// TMA and WGMMA exchange the chunks within a span according to the address bits above 128 bytes.
constexpr int Swizzled(int offset, int span = kSwizzleBytes) {
  return offset ^ (offset >> 7) % (span / kChunkBytes) << 4;
}

class AsyncUnit {
 public:
  struct Copy {
    TmaSource source;
    TmaCorner corner;
    int offset;
    std::uint32_t time;
    bool saw_predecessor;
    Place place;
  };

  struct Barrier {
    int arrivals = 0;
    int missing = 0;
    int missing_bytes = 0;
    std::uint32_t phase = 0;
    std::uint32_t events = 0;  // changes whenever a sleeper should look again
    Clock gathering{};
    Clock settled{};
    std::vector<Copy> copies{};
  };

  AsyncUnit(Lds& lds, const GlobalMemory& memory) : lds_(lds), memory_(memory) {}

  void Init(Agent& agent, const LdsBarrier* barrier, int arrivals, const Place& place) {
    const int offset = lds_.OffsetOf(barrier, sizeof(LdsBarrier), sizeof(LdsBarrier), place);
    lds_.Write(agent, agent.Now(), offset, sizeof(LdsBarrier), place);
    barriers_[barrier] = {.arrivals = arrivals, .missing = arrivals};
  }

  Barrier& Find(const LdsBarrier* barrier, const Place& place) {
    const auto known = barriers_.find(barrier);
    if (known == barriers_.end()) throw Fault("uninitialized barrier at " + Describe(place));
    return known->second;
  }

  static void Arrive(Agent& agent, Barrier& barrier, int bytes, const Place& place) {
    if (barrier.missing == 0) throw Fault("too many arrivals at a barrier, at " + Describe(place));
    agent.Release(barrier.gathering);
    barrier.missing_bytes += bytes;
    if (--barrier.missing == 0) ++barrier.events;
    Advance(barrier);
  }

  void Start(Agent& agent, Barrier& barrier, const TmaSource& source, TmaCorner corner, std::byte* to,
             const Place& place) {
    const int bytes = source.tile_rows * source.tile_bytes;
    const int offset = lds_.OffsetOf(to, bytes, 8 * kSwizzleBytes, place);
    lds_.Write(agent, Lds::kInFlight, offset, bytes, place);
    std::fill_n(to, bytes, kPoison);
    barrier.copies.push_back({source, corner, offset, agent.Now(), agent.SawPredecessor(), place});
    agent.Release(barrier.gathering);
    ++barrier.events;
  }

  bool HasEnded(Agent& agent, Barrier& barrier, int parity) {
    const auto open = [&] { return std::cmp_equal(barrier.phase % 2, parity); };
    if (open() && barrier.missing == 0) {
      for (const Copy& copy : barrier.copies) barrier.missing_bytes -= Land(copy);
      barrier.copies.clear();
      Advance(barrier);
    }
    if (open()) return false;
    Join(agent.clock, barrier.settled);
    return true;
  }

  void StartStore(const Agent& agent, TmaSource target, TmaCorner corner, const std::byte* from, const Place& place) {
    const int offset = lds_.OffsetOf(from, target.tile_rows * kSwizzleBytes, 8 * kSwizzleBytes, place);
    lds_.Read(agent, offset, target.tile_rows * kSwizzleBytes, place);
    target.row_bytes = RoundUp(target.row_bytes, kChunkBytes);  // as an H100 does
    stores_.emplace(agent.thread, Copy{target, corner, offset, agent.Now(), agent.SawPredecessor(), place});
  }

  void AwaitStores(const Agent& agent) {
    for (auto [store, end] = stores_.equal_range(agent.thread); store != end; ++store) {
      const Copy& copy = store->second;
      lds_.Read(agent, copy.offset, copy.source.tile_rows * kSwizzleBytes, copy.place);
      ForEachChunk(copy, /*writes=*/true, [&](std::byte* global, const std::byte* lds, std::int64_t bytes) {
        if (copy.source.adds) {
          for (int i = 0; i < bytes / 4; ++i)
            reinterpret_cast<float*>(global)[i] += reinterpret_cast<const float*>(lds)[i];
        } else {
          std::copy_n(lds, bytes, global);
        }
        Simulator::counts.global_bytes_written += bytes;
      });
    }
    stores_.erase(agent.thread);
  }

  template <class Value>
  void StartDirect(const Agent& agent, const Value& value, Value* to, const Place& place) {
    Direct copy{{}, sizeof(Value), lds_.OffsetOf(to, sizeof(Value), sizeof(Value), place), place};
    std::memcpy(&copy.value, &value, copy.bytes);
    lds_.Write(agent, Lds::kInFlight, copy.offset, copy.bytes, place);
    std::fill_n(lds_.At(copy.offset), copy.bytes, kPoison);
    direct_.emplace(agent.thread, copy);
  }

  void AwaitDirect(const Agent& agent) {
    for (auto [copy, end] = direct_.equal_range(agent.thread); copy != end; ++copy) {
      std::memcpy(lds_.At(copy->second.offset), &copy->second.value, copy->second.bytes);
      lds_.Land(agent.Now(), copy->second.offset, copy->second.bytes);
    }
    direct_.erase(agent.thread);
  }

  // LDS is handed to the next workgroup when this one ends.
  void CheckIdle() const {
    if (!direct_.empty()) throw Fault("nobody awaited the copy at " + Describe(direct_.begin()->second.place));
    if (!stores_.empty()) throw Fault("nobody awaited the copy at " + Describe(stores_.begin()->second.place));
    for (const auto& [address, barrier] : barriers_) {
      if (!barrier.copies.empty()) throw Fault("nobody awaited the copy at " + Describe(barrier.copies[0].place));
    }
  }

 private:
  struct Direct {
    Chunk value;
    int bytes;
    int offset;
    Place place;
  };

  static void Advance(Barrier& barrier) {
    if (barrier.missing != 0 || barrier.missing_bytes != 0) return;
    barrier.settled = barrier.gathering;
    barrier.missing = barrier.arrivals;
    ++barrier.phase;
    ++barrier.events;
  }

  // Visits the part of a tile that lies inside its matrix.
  template <class Visit>
  void ForEachChunk(const Copy& copy, bool writes, Visit visit) {
    const auto& [source, corner, offset, time, saw_predecessor, place] = copy;
    const auto rows =
        corner.layer < source.layers ? std::min<std::int64_t>(source.tile_rows, source.rows - corner.row) : 0;
    const auto width = std::min<std::int64_t>(source.tile_bytes, source.row_bytes - corner.byte);
    const int inset = std::max(-corner.byte, 0);
    for (int row = std::max(-corner.row, 0); row < rows && width > inset; ++row) {
      std::byte* const global = static_cast<std::byte*>(const_cast<void*>(source.data)) +
                                corner.layer * source.layer_stride + (corner.row + row) * source.row_stride +
                                corner.byte;
      memory_.Check(global + inset, width - inset, kChunkBytes, "tensor copy", place);
      memory_.Order(global + inset, width - inset, writes, saw_predecessor, place);
      for (int byte = inset; byte < width; byte += kChunkBytes) {
        const int straight = offset + row * source.tile_bytes + byte;
        visit(global + byte, lds_.At(Swizzled(straight, SwizzleSpan(source.tile_bytes))),
              std::min<std::int64_t>(kChunkBytes, width - byte));
      }
    }
  }

  int Land(const Copy& copy) {
    const int tile_bytes = copy.source.tile_rows * copy.source.tile_bytes;
    std::fill_n(lds_.At(copy.offset), tile_bytes, std::byte{0});
    ForEachChunk(copy, /*writes=*/false, [](const std::byte* global, std::byte* lds, std::int64_t bytes) {
      std::copy_n(global, bytes, lds);
      Simulator::counts.global_bytes_read += bytes;
    });
    lds_.Land(copy.time, copy.offset, tile_bytes);
    return tile_bytes;
  }

  Lds& lds_;
  const GlobalMemory& memory_;
  std::map<const LdsBarrier*, Barrier> barriers_;
  std::multimap<int, Copy> stores_;  // by thread
  std::multimap<int, Direct> direct_;
};

}  // namespace quilt::detail::sim
