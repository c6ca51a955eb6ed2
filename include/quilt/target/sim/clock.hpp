// With vector clocks, one access is ordered before another only if synchronization carried its time there.
#pragma once

#include <algorithm>
#include <vector>

#include "quilt/core/core.hpp"

namespace quilt::detail::sim {

// A Clock has, for each thread of the workgroup, the latest of its times that is known here.
using Clock = std::vector<std::uint32_t>;

inline void Join(Clock& into, const Clock& from) {
  if (into.size() < from.size()) into.resize(from.size());
  for (std::size_t i = 0; i < from.size(); ++i) into[i] = std::max(into[i], from[i]);
}

struct Agent {
  int thread = 0;
  Clock clock;
  std::uint32_t fenced = 0;  // its writes up to this time are visible to tensor copies

  std::uint32_t Now() const { return clock[thread]; }
  // Whoever later joins `into` is ordered after all that this thread has done so far.
  void Release(Clock& into) {
    Join(into, clock);
    ++clock[thread];
  }
};

}  // namespace quilt::detail::sim
