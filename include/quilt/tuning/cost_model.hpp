// Guesses which preset ends a launch soonest. Only the order of the guesses matters, and never to the result.
#pragma once

#include <cmath>

#include "quilt/partition/last_wave.hpp"
#include "quilt/tuning/preset.hpp"

namespace quilt::detail {

// A Workload is the mean group of a launch, among those that have rows.
struct Workload {
  double groups = 0;
  double rows = 0;
  double columns = 0;
  double depth = 0;
  double k_batch = 0;
  bool even = false;  // whether all have just these rows

  double Tiles(int m, int n) const { return groups * std::ceil(rows / m) * std::ceil(columns / n); }
  double Steps(const GemmFormat& format) const { return depth * SizeOf(format.a) / 128; }
};

inline Workload WorkloadOf(const StackedGemmHostArgs& stack, std::int64_t expected_rows) {
  const auto real = [](std::int64_t value) { return static_cast<double>(Max<std::int64_t>(value, 1)); };
  const double groups = real(stack.group_count);
  if (stack.ragged_k) return {groups, real(stack.gemm.M), real(stack.gemm.N), real(stack.gemm.K) / groups, 1};
  const bool known = stack.counts == nullptr && (!SharesRows(stack) || stack.group_count == 1);
  double rows = real(stack.gemm.M) / (SharesRows(stack) ? groups : 1);
  if (expected_rows > 0) rows = Min(rows, real(expected_rows));
  // Rows that fall at random leave some groups empty.
  const double used = known ? 1 : -std::expm1(-rows);
  return {groups * used, rows / used, real(stack.gemm.N), real(stack.gemm.K), static_cast<double>(stack.gemm.k_batch),
          known};
}

inline Workload WorkloadOf(std::span<const Group> groups, std::int64_t /*expected_rows*/) {
  Workload mean;
  for (const Group& group : groups) {
    if (group.M <= 0) continue;
    mean.even = mean.groups == 0 || (mean.even && mean.rows == static_cast<double>(group.M));
    ++mean.groups;
    const auto add = [&](double& so_far, std::int64_t value) {
      so_far += (static_cast<double>(value) - so_far) / mean.groups;
    };
    add(mean.rows, group.M);
    add(mean.columns, group.N);
    add(mean.depth, group.K);
    add(mean.k_batch, group.k_batch);
  }
  return mean;
}

// A ticket takes longer than the shortest tiles, and equal groups gain nothing by it.
inline bool TicketsPay(const GemmFormat& format, const Workload& work) {
  return !work.even && (work.Steps(format) > 2 || work.rows > 64);
}

// On Hopper, adding up stream-K's pieces takes as long as 3,000 or so of K does in a thin tile of four-bit weights. And
// half of the chip can already take most of what memory delivers.
template <class T>
bool StreamKPays(const GemmFormat& format, const Workload& work, int compute_units) {
  if (T::kFamily != Family::kHopper || format.a == format.b || work.rows > 40) return true;
  const double rounds = work.Tiles(64, 128) / compute_units;
  return rounds <= 0.55 && (1 - rounds) * work.depth * BitsOf(format.b) / 4 >= 3000;
}

// The cost is in cycles. Tiles go round the compute units, and each step's arithmetic and loads mostly hide each other.
template <class T>
double Cost(const Preset& preset, const GemmFormat& format, const Workload& work, int compute_units) {
  constexpr double kBytesACycle = 32;
  constexpr double kLatency = 500;  // that is left of a tile's first loads after the epilogue before
  const TileRows heights = RowsOf(preset.shape);
  const double n = preset.shape.block.n;
  // Uneven groups leave their last tile half empty, or with several heights half of a step between two.
  const double tiles_down = work.even ? std::ceil(work.rows / heights.most) : Max(work.rows / heights.most + 0.5, 1.0);
  const double m = std::clamp<double>((work.rows + heights.step / 2.0) / tiles_down, heights.least, heights.most);
  const double tiles = work.groups * tiles_down * std::ceil(work.columns / n);
  const double pieces =
      preset.split_k && work.k_batch == 0 ? Max(std::floor(work.depth / kDefaultStreamDepth), 1.0) : 1;
  const double slices = Max(work.k_batch, 1.0);
  const double rate = T::kMatrixRate * (SizeOf(format.a) == 1 && T::kHasFp8 ? 2 : 1);
  const double loads = (heights.most * BitsOf(format.a) + n * BitsOf(format.b)) / 8 / kBytesACycle;
  const double loop = work.depth / slices * std::hypot(m * n / rate, loads);
  const double ends = m * n * SizeOf(format.c) / kBytesACycle + kLatency;
  const double rounds = tiles * slices / compute_units;
  return std::ceil(rounds * pieces) / pieces * loop + std::ceil(rounds) * ends;
}

}  // namespace quilt::detail
