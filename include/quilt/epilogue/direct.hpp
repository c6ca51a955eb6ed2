// In Default2DEpilogue each lane stores its own results. It needs no LDS and no barrier, but its stores are narrow.
#pragma once

#include "quilt/epilogue/epilogue_base.hpp"
#include "quilt/epilogue/output_tile.hpp"

namespace quilt {

template <class Problem, class Operation = PassThrough>
struct Default2DEpilogue : EpilogueBase<Problem, Operation> {
  template <class Accumulator, class WaveGroup>
  QUILT_DEVICE static void Store(const detail::Group& group, const Work& work, Accumulator acc, WaveGroup& /*waves*/) {
    const Output output = Output::Of(group, work);
    auto lines = Output::Orient(acc);
    constexpr int kRun = detail::Min(decltype(lines)::Columns::kAdjacent, Output::kChunkElements);
    if (kRun > 1 && output.template HasRunsOf<kRun>()) {
      StoreRuns<kRun>(lines, output);
    } else {
      StoreRuns<1>(lines, output);
    }
  }

 private:
  using Output = detail::OutputTile<Problem>;

  template <int kRun, class Accumulator>
  QUILT_DEVICE static void StoreRuns(Accumulator& acc, const Output& output) {
    acc.ForEach([&](int i, int j) QUILT_LAMBDA {
      if (j % kRun != 0 || acc.rows[i] >= output.lines || acc.columns[j] >= output.length) return;
      Output::Store(output.corner + acc.rows[i] * output.stride + acc.columns[j],
                    Output::template Round<kRun>([&](int next) QUILT_LAMBDA { return acc(i, j + next); }));
    });
  }
};

}  // namespace quilt
