// CShuffleEpilogue passes the tile through LDS, so that its stores are wide and contiguous.
#pragma once

#include "quilt/epilogue/epilogue_base.hpp"
#include "quilt/epilogue/staged_lines.hpp"

namespace quilt {

template <class Problem, class Operation = PassThrough>
struct CShuffleEpilogue : EpilogueBase<Problem, Operation> {
  template <int kOwnRows>
  using Staged = detail::StagedOutput<Problem, kOwnRows>;

  template <class Accumulator, class WaveGroup>
  QUILT_DEVICE static void Store(const detail::Group& group, const Work& work, Accumulator acc, WaveGroup& waves) {
    using Output = detail::OutputTile<Problem>;
    using Lines = Staged<WaveGroup::kRows>;
    const Output output = Output::Of(group, work);
    Lines::Fill(Output::Orient(acc), output.lines, waves, [&](int first, int lines) QUILT_LAMBDA {
      const Output band{output.corner + first * output.stride, output.stride, lines, output.length};
      waves.Flush(group, work, Lines{{}, band, (Output::kRowMajor ? work.row : work.column) + first});
    });
  }
};

}  // namespace quilt
