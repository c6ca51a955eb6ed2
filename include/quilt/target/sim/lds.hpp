// A simulated workgroup's LDS starts poisoned, and finds races and accesses out of bounds.
#pragma once

#include <limits>

#include "quilt/target/sim/fault.hpp"
#include "quilt/target/sim/settings.hpp"

namespace quilt::detail::sim {

// This is NaN in every float format but FNUZ, where it is the largest magnitude.
inline constexpr std::byte kPoison{0xFF};

class Lds {
 public:
  // A write that has not landed has this time, and no thread is ever ordered after it.
  static constexpr std::uint32_t kInFlight = std::numeric_limits<std::uint32_t>::max();

  explicit Lds(int capacity) : capacity_(capacity) { pages_.reserve(2 * CeilDiv(capacity, sizeof(Page))); }

  std::byte* At(int offset) { return reinterpret_cast<std::byte*>(pages_.data()) + offset; }

  // Returns the variable that `tag` names, allocated when the first thread asks. A gap follows each.
  std::byte* Variable(const void* tag, int bytes, const Place& place) {
    for (const Allocation& variable : variables_)
      if (variable.tag == tag) return At(variable.offset);
    const std::size_t pages = pages_.size() + bytes / sizeof(Page) + 1;
    used_ += bytes;
    if (used_ > capacity_ || pages > pages_.capacity())
      throw Fault(Concat("out of LDS: ", used_, " bytes of ", capacity_, " at ", Describe(place)));
    variables_.push_back({tag, static_cast<int>(pages_.size() * sizeof(Page)), bytes});
    pages_.resize(pages);
    history_.resize(pages * sizeof(Page) / kLine);
    return At(variables_.back().offset);
  }

  // Returns where `bytes` at `pointer` lie, if they lie in a variable and are aligned.
  int OffsetOf(const void* pointer, int bytes, int alignment, const Place& place) {
    const auto offset = reinterpret_cast<std::intptr_t>(pointer) - reinterpret_cast<std::intptr_t>(At(0));
    const bool inside = std::any_of(variables_.begin(), variables_.end(), [&](const Allocation& variable) {
      return offset >= variable.offset && offset + bytes <= variable.offset + variable.bytes;
    });
    if (inside && offset % alignment == 0) return static_cast<int>(offset);
    throw Fault(Concat(inside ? "misaligned LDS access: " : "LDS access out of bounds: ", bytes, " bytes at offset ",
                       offset, ", at ", Describe(place)));
  }

  // Atomic additions are like reads: they race with every other kind of access, but not with each other.
  void Read(const Agent& agent, int offset, int bytes, const Place& place, bool adds = false) {
    Simulator::counts.lds_bytes_read += bytes;
    ForEachLine(offset, bytes, [&](History& line, std::uint16_t mask) {
      Check(line.writes, "written", agent, mask, "reads", place);
      Check(adds ? line.reads : line.additions, adds ? "read" : "added to", agent, mask, "reads", place);
      const Access access{agent.thread, agent.Now(), mask, place};
      std::vector<Access>& alike = adds ? line.additions : line.reads;
      for (Access& earlier : alike)
        if (earlier.thread == agent.thread && earlier.mask == mask) return void(earlier = access);
      alike.push_back(access);
    });
  }

  // `time` is the agent's, or kInFlight.
  void Write(const Agent& agent, std::uint32_t time, int offset, int bytes, const Place& place) {
    Simulator::counts.lds_bytes_written += bytes;
    ForEachLine(offset, bytes, [&](History& line, std::uint16_t mask) {
      Check(line.writes, "written", agent, mask, "writes", place);
      Check(line.reads, "read", agent, mask, "writes", place);
      Check(line.additions, "added to", agent, mask, "writes", place);
      for (std::vector<Access>* accesses : {&line.writes, &line.reads, &line.additions}) {
        for (Access& access : *accesses) access.mask &= ~mask;
        std::erase_if(*accesses, [](const Access& access) { return access.mask == 0; });
      }
      line.writes.push_back({agent.thread, time, mask, place});
    });
  }

  // Calls visit(thread, time, place) for the last write of every byte.
  template <class Visit>
  void ForEachWrite(int offset, int bytes, Visit visit) {
    ForEachLine(offset, bytes, [&](History& line, std::uint16_t /*mask*/) {
      for (const Access& write : line.writes) visit(write.thread, write.time, write.place);
    });
  }

  // Dates a write that was in flight.
  void Land(std::uint32_t time, int offset, int bytes) {
    ForEachLine(offset, bytes, [&](History& line, std::uint16_t mask) {
      for (Access& write : line.writes) write.time = write.mask == mask ? time : write.time;
    });
  }

 private:
  static constexpr int kLine = 16;

  struct alignas(1024) Page {
    Page() { bytes.fill(kPoison); }
    std::array<std::byte, 1024> bytes;
  };
  struct Allocation {
    const void* tag;
    int offset;
    int bytes;
  };
  struct Access {
    int thread;
    std::uint32_t time;
    std::uint16_t mask;  // the bytes of the line
    Place place;
  };
  // A History has the last write of each byte, and the reads and additions since.
  struct History {
    std::vector<Access> writes;
    std::vector<Access> reads;
    std::vector<Access> additions;
  };

  template <class Visit>
  void ForEachLine(int offset, int bytes, Visit visit) {
    for (const int end = offset + bytes; offset < end;) {
      const int count = std::min(end - offset, kLine - offset % kLine);
      visit(history_[offset / kLine], static_cast<std::uint16_t>(((1 << count) - 1) << offset % kLine));
      offset += count;
    }
  }

  static void Check(std::span<const Access> earlier, const char* done, const Agent& agent, std::uint16_t mask,
                    const char* does, const Place& place) {
    for (const Access& access : earlier) {
      if ((access.mask & mask) == 0 || agent.clock[access.thread] >= access.time) continue;
      throw Fault(Concat("LDS race: thread ", agent.thread, " ", does, " at ", Describe(place), " what was ", done,
                         " by thread ", access.thread, " at ", Describe(access.place), ", with no barrier between"));
    }
  }

  int capacity_;
  int used_ = 0;
  std::vector<Page> pages_;  // never reallocated
  std::vector<Allocation> variables_;
  std::vector<History> history_;
};

}  // namespace quilt::detail::sim
