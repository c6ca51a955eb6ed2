// Counts what depends on how a wave's lanes act together: LDS bank conflicts, and the bytes that its loads fetch.
#pragma once

#include <map>
#include <set>

#include "quilt/target/sim/fault.hpp"
#include "quilt/target/sim/settings.hpp"
#include "quilt/target/target.hpp"

namespace quilt::detail::sim {

// The n-th accesses that a wave's lanes make from one place are one instruction.
class Profiler {
 public:
  Profiler(int wave_size, const LdsBanks& banks) : wave_size_(wave_size), banks_(banks) {}

  void RecordLds(int thread, int offset, int bytes, bool read, const Place& place) {
    const int banks = read && bytes >= 8 ? banks_.for_wide_reads : 32;
    const int lane = thread % wave_size_;
    const int phase = read && bytes == 16 ? lane / 32 * 8 + banks_.phase_of_four[lane % 32 / 4]
                                          : lane / (banks * 4 / std::max(bytes, 4));
    std::set<int>& words = phases_[{Next(thread, bytes, place), phase, banks}];
    for (int word = offset / 4; word * 4 < offset + bytes; ++word) words.insert(word);
  }

  void RecordFetch(int thread, const void* address, int bytes, const Place& place) {
    if (fetched_.emplace(Next(thread, bytes, place), address).second) Simulator::counts.global_bytes_fetched += bytes;
  }

  // Each wave's lanes must be at one point. A phase takes a pass for each word in its busiest bank.
  void Settle() {
    for (const auto& [key, words] : phases_) {
      std::vector<int> load(std::get<2>(key));
      for (const int word : words) ++load[word % load.size()];
      Simulator::counts.bank_conflicts += *std::max_element(load.begin(), load.end()) - 1;
    }
    phases_.clear();
    fetched_.clear();
    visits_.clear();
  }

 private:
  using Site = std::tuple<std::string_view, unsigned, int>;
  using Instruction = std::tuple<Site, int, int>;  // with its visit and its wave

  Instruction Next(int thread, int bytes, const Place& place) {
    const Site site{place.file_name(), place.line(), bytes};
    return {site, visits_[{site, thread}]++, thread / wave_size_};
  }

  int wave_size_;
  LdsBanks banks_;
  std::map<std::tuple<Site, int>, int> visits_;                        // by thread
  std::map<std::tuple<Instruction, int, int>, std::set<int>> phases_;  // by phase and number of banks
  std::set<std::tuple<Instruction, const void*>> fetched_;
};

}  // namespace quilt::detail::sim
