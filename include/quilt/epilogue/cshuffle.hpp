// CShuffleEpilogue: passes the tile through LDS, so that its stores are wide and contiguous.
#pragma once

#include "quilt/epilogue/operation.hpp"
#include "quilt/epilogue/output_tile.hpp"
#include "quilt/epilogue/staged_output.hpp"

namespace quilt {

template <class GemmProblem, class Operation = PassThrough>
class CShuffleEpilogue {
  using Output = detail::OutputTile<GemmProblem>;

 public:
  using Problem = GemmProblem;
  using Elementwise = detail::OperationTraits<Operation>;
  static constexpr bool kValid = true;
  static constexpr DataType kStoredType = Problem::kCType;
  static constexpr DataType kBiasType = Problem::kCType;

  template <int kOwnRows>
  using Staged = detail::StagedOutput<Problem, kOwnRows>;

  template <class Accumulator, class WaveGroup>
  QUILT_DEVICE static void Store(const detail::Group& group, const detail::Work& work, Accumulator acc,
                                 WaveGroup& waves) {
    using Lines = Staged<WaveGroup::kRows>;
    Elementwise::template Apply<Problem>(group, work, acc);
    const Output output = Output::Of(group, work);
    Lines::Fill(Output::Orient(acc), output.lines, waves, [&](int first, int lines) QUILT_LAMBDA {
      const Output band{output.corner + first * output.stride, output.stride, lines, output.length};
      waves.Flush(group, work, Lines{{}, band, (Output::kRowMajor ? work.row : work.column) + first});
    });
  }
};

}  // namespace quilt
