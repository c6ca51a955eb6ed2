// The simulator finds a Fault by the clocks of its threads, and reports it with its place in the source.
#pragma once

#include <source_location>
#include <stdexcept>

#include "quilt/core/core.hpp"

namespace quilt::detail::sim {

using Place = std::source_location;

inline std::string Describe(const Place& place) { return Concat(place.file_name(), ":", place.line()); }

inline bool SamePlace(const Place& a, const Place& b) {
  return a.line() == b.line() && (a.file_name() == b.file_name() || std::strcmp(a.file_name(), b.file_name()) == 0);
}

// Ends the launch, which returns the message as a Status.
struct Fault : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// With vector clocks, one access is ordered before another only if synchronization carried its time there.
// A Clock has, for each thread of the workgroup, the latest of its times that is known here.
using Clock = std::vector<std::uint32_t>;

// The vector type keeps this fast at any level of optimization. Clocks have a multiple of four entries.
inline void Join(Clock& into, const Clock& from) {
  using Four [[gnu::vector_size(16), gnu::may_alias]] = std::int32_t;
  if (into.size() < from.size()) into.resize(from.size());
  auto* to = reinterpret_cast<Four*>(into.data());
  for (const auto *at = reinterpret_cast<const Four*>(from.data()), *end = at + from.size() / 4; at != end; ++at, ++to)
    *to = *at > *to ? *at : *to;
}

struct Agent {
  int thread = 0;
  Clock clock;
  std::uint32_t fenced = 0;  // its writes up to this time are visible to tensor copies

  // The clock's last entry belongs to the kernel before this one, so that knowledge of its end spreads as time does.
  void SeePredecessor() { clock.back() = 1; }
  bool SawPredecessor() const { return clock.back() != 0; }

  std::uint32_t Now() const { return clock[thread]; }
  // Whoever later joins `into` is ordered after all that this thread has done so far.
  void Release(Clock& into) {
    Join(into, clock);
    ++clock[thread];
  }
};

}  // namespace quilt::detail::sim
