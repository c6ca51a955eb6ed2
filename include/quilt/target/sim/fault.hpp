// The simulator reports a Fault with its place in the source.
#pragma once

#include <cstring>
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

}  // namespace quilt::detail::sim
