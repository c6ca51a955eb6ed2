// The example's command line.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace example {

struct GroupFlags {
  std::int64_t m, n, k, k_batch, stride_a, stride_b, stride_c, stride_aq, stride_bq;
};

enum class Init : std::uint8_t { kRandom, kLinear, kOnes };

struct Flags {
  std::vector<GroupFlags> groups;
  // These choose the kernel, so they are fixed when it is compiled. Empty ones are left to the build.
  std::string target, pipeline, scheduler, prec, out, quant_mode, layouts;
  Init init = Init::kRandom;
  bool validate = true;
  bool persistent = true;
  std::int64_t warmup = 0;
  std::int64_t repeat = 1;
  bool help = false;
  bool print_variant = false;
};

// Throws std::invalid_argument, naming the flag.
Flags ParseFlags(int argc, char** argv, bool simulated);

std::string Usage();

}  // namespace example
