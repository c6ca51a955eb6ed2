// These are the simulator's settings, and what it counts.
#pragma once

#include "quilt/core/core.hpp"

namespace quilt {

struct SimulatorOptions {
  std::uint32_t seed = 0;          // for the order in which workgroups, waves and lanes run
  int compute_units = 4;           // each holds one workgroup
  bool profile = false;            // take the last two counts too, which is slow
  bool (*keep_going)() = nullptr;  // is called often during a launch, which fails as soon as it returns false
};

struct SimulatorCounts {
  std::int64_t global_bytes_read = 0;
  std::int64_t global_bytes_written = 0;
  std::int64_t lds_bytes_read = 0;
  std::int64_t lds_bytes_written = 0;
  std::int64_t global_bytes_fetched = 0;  // by loads, counting once what lanes of one instruction share
  std::int64_t bank_conflicts = 0;        // the passes through LDS beyond the least possible
};

// Each host thread has its own simulator. Counts add up over launches until they are reset.
struct Simulator {
  static inline thread_local constinit SimulatorOptions options{};
  static inline thread_local constinit SimulatorCounts counts{};
};

}  // namespace quilt
