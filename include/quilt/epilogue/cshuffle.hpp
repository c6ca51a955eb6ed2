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

  template <int kTeamRows>
  using Staged = detail::StagedOutput<Problem, kTeamRows>;

  template <class Accumulator, class Team>
  QUILT_DEVICE static void Store(const detail::Group& group, const detail::Work& work, Accumulator sums, Team& team) {
    using Lines = Staged<Team::kRows>;
    Elementwise::template Apply<Problem>(group, work, sums);
    const Output output = Output::Of(group, work);
    Lines::Fill(Output::Orient(sums), output.lines, team, [&](int first, int lines) QUILT_LAMBDA {
      const Output band{output.corner + first * output.stride, output.stride, lines, output.length};
      team.Flush(group, work, Lines{{}, band, (Output::kRowMajor ? work.row : work.column) + first});
    });
  }
};

}  // namespace quilt
