// The simulator's global memory is host memory, of which a launch may touch only known ranges.
#pragma once

#include <map>
#include <mutex>
#include <new>

#include "quilt/target/sim/fault.hpp"

namespace quilt::detail::sim {

struct Range {
  std::uintptr_t begin;
  std::uintptr_t end;
  bool operator<(const Range& other) const { return begin < other.begin; }
};

// The Heap knows what the simulated runtime has allocated.
class Heap {
 public:
  static Status Allocate(void*& data, std::size_t bytes) {
    data = ::operator new(bytes + 1, kPage, std::nothrow);
    if (data == nullptr) return {StatusCode::kRuntimeError, Concat("cannot allocate ", bytes, " bytes")};
    const std::scoped_lock lock(mutex_);
    sizes_[reinterpret_cast<std::uintptr_t>(data)] = bytes;
    return {};
  }

  static Status Free(void* data) {
    const std::scoped_lock lock(mutex_);
    sizes_.erase(reinterpret_cast<std::uintptr_t>(data));
    ::operator delete(data, kPage);
    return {};
  }

  static std::vector<Range> Allocations() {
    const std::scoped_lock lock(mutex_);
    std::vector<Range> ranges;
    ranges.reserve(sizes_.size());
    for (const auto& [begin, bytes] : sizes_) ranges.push_back({begin, begin + bytes});
    return ranges;
  }

 private:
  static constexpr std::align_val_t kPage{256};
  static inline std::mutex mutex_;
  static inline std::map<std::uintptr_t, std::size_t> sizes_;
};

// While it lives, launches from this thread may also touch the host memory that was added to it.
class Permit {
 public:
  explicit Permit(const void* data = nullptr, std::size_t bytes = 0) { Add(data, bytes); }
  Permit(const Permit&) = delete;
  Permit& operator=(const Permit&) = delete;
  ~Permit() { granted_.resize(inherited_); }

  void Add(const void* data, std::size_t bytes) {  // NOLINT(readability-convert-member-functions-to-static)
    const auto begin = reinterpret_cast<std::uintptr_t>(data);
    if (bytes != 0) granted_.push_back({begin, begin + bytes});
  }

  static const std::vector<Range>& Granted() { return granted_; }

 private:
  static inline thread_local std::vector<Range> granted_;
  std::size_t inherited_ = granted_.size();
};

class Ranges {
 public:
  Ranges() = default;
  explicit Ranges(std::vector<Range> all) {
    std::sort(all.begin(), all.end());
    for (const Range& range : all) {
      if (merged_.empty() || range.begin > merged_.back().end) merged_.push_back(range);
      merged_.back().end = std::max(merged_.back().end, range.end);
    }
  }

  bool Hold(std::uintptr_t address, std::size_t bytes) const {
    const auto after = std::upper_bound(merged_.begin(), merged_.end(), Range{address, 0});
    return after != merged_.begin() && address + bytes <= std::prev(after)->end;
  }
  const std::vector<Range>& merged() const { return merged_; }

 private:
  std::vector<Range> merged_;
};

// One launch may touch these ranges. If it overlaps its predecessor, what that writes is off limits until it is
// awaited.
class GlobalMemory {
 public:
  explicit GlobalMemory(bool overlaps) : pending_(overlaps ? std::move(unfinished_) : std::vector<Range>()) {
    // A permit does not enlarge an allocation, so a buffer that is too small is found out.
    std::vector<Range> all = Heap::Allocations();
    const Ranges allocated(all);
    for (const Range& range : Permit::Granted()) {
      if (!allocated.Hold(range.begin, 1)) all.push_back(range);
    }
    known_ = Ranges(std::move(all));
    unfinished_.clear();
  }

  void Check(const void* pointer, std::size_t bytes, std::size_t alignment, const char* verb,
             const Place& place) const {
    const auto address = reinterpret_cast<std::uintptr_t>(pointer);
    const bool inside = known_.Hold(address, bytes);
    if (inside && address % alignment == 0) return;
    throw Fault(Concat(inside ? "misaligned global access: " : "global access out of bounds: ", verb, " of ", bytes,
                       " bytes at address ", address, ", at ", Describe(place)));
  }

  void Order(const void* pointer, std::size_t bytes, bool writes, bool saw_predecessor, const Place& place) const {
    const auto address = reinterpret_cast<std::uintptr_t>(pointer);
    if (writes && released_) unfinished_.push_back({address, address + bytes});
    if (saw_predecessor || !pending_.Hold(address, 1)) return;
    throw Fault("global race: the kernel before writes what is touched at " + Describe(place) +
                ", and was not awaited");
  }

  // A successor that starts before this launch has awaited its own predecessor overlaps both.
  void ReleaseSuccessor(const Agent& agent) {
    if (!released_ && !agent.SawPredecessor()) unfinished_ = pending_.merged();
    released_ = true;
  }

 private:
  static inline thread_local std::vector<Range> unfinished_;  // for the next launch
  Ranges known_;
  Ranges pending_;
  bool released_ = false;
};

}  // namespace quilt::detail::sim
