// Counts LDS bank conflicts.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <string_view>
#include <tuple>
#include <vector>

#include "quilt/target/sim/fault.hpp"

namespace quilt::detail::sim {

// The n-th accesses that a wave's lanes make from one place are one instruction. It is served in phases of as many
// consecutive lanes as fill the banks, and a phase takes one pass for each different word in its busiest bank.
class BankCounter {
 public:
  BankCounter(int wave_size, int banks) : wave_size_(wave_size), banks_(banks) {}

  void Record(int thread, int offset, int bytes, const Place& place) {
    const Site site{place.file_name(), place.line(), bytes};
    const int phase = thread / std::min(wave_size_, banks_ * 4 / std::max(bytes, 4));
    std::set<int>& words = phases_[{site, visits_[{site, thread}]++, phase}];
    for (int word = offset / 4; word * 4 < offset + bytes; ++word) words.insert(word);
  }

  // The conflicts since the last call, which must come when all lanes are at one point.
  std::int64_t Settle() {
    std::int64_t conflicts = 0;
    for (const auto& [key, words] : phases_) {
      std::vector<int> load(banks_);
      for (const int word : words) ++load[word % banks_];
      conflicts += std::ranges::max(load) - 1;
    }
    phases_.clear();
    visits_.clear();
    return conflicts;
  }

 private:
  using Site = std::tuple<std::string_view, unsigned, int>;

  int wave_size_;
  int banks_;
  std::map<std::tuple<Site, int>, int> visits_;                 // by thread
  std::map<std::tuple<Site, int, int>, std::set<int>> phases_;  // by visit and phase
};

}  // namespace quilt::detail::sim
