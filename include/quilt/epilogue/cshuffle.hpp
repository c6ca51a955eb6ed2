// CShuffleEpilogue: passes the tile through LDS, so that its stores are wide and contiguous.
#pragma once

#include <bit>
#include <cstddef>

#include "quilt/core/attributes.hpp"
#include "quilt/core/shape.hpp"
#include "quilt/core/vector.hpp"
#include "quilt/epilogue/operation.hpp"
#include "quilt/epilogue/output_tile.hpp"
#include "quilt/epilogue/staged_output.hpp"
#include "quilt/problem/footprint.hpp"
#include "quilt/problem/work.hpp"

namespace quilt {

template <class GemmProblem, class Operation = PassThrough>
class CShuffleEpilogue {
  using T = typename GemmProblem::Target;
  using Output = detail::OutputTile<GemmProblem>;
  using Element = typename Output::Element;
  static constexpr int kSize = sizeof(Element);

 public:
  using Problem = GemmProblem;
  using Elementwise = detail::OperationTraits<Operation>;

  template <int kTeamRows>
  using Staged = detail::StagedOutput<Problem, kTeamRows>;

  // A tile that is larger than the team's scratch goes through it in bands of lines.
  template <class Accumulator, class Team>
  QUILT_DEVICE static void Store(const detail::Group& group, const detail::Work& work, Accumulator sums, Team& team) {
    using Lines = Staged<Team::kRows>;
    constexpr int kBand = detail::Min(Lines::kLines, Team::kScratchBytes / Lines::kPitch / 16 * 16);
    constexpr bool kOneBand = kBand == Lines::kLines;
    Elementwise::template Apply<T>(group, work, sums);
    const Output output = Output::Of(group, work);
    auto lines = Output::Orient(sums);
    QUILT_NO_UNROLL
    for (int first = 0; first < (kOneBand ? 1 : output.lines); first += kBand) {
      std::byte* const scratch = team.Scratch();
      QUILT_UNROLL
      for (int i = 0; i < decltype(lines)::Rows::kFragments; ++i) {
        const int line = lines.rows.Fragment(i) - first;
        if ((kOneBand && Problem::kWavesK == 1) || (line >= 0 && line < kBand))
          Stage<Lines>(lines, i, scratch + line * Lines::kPitch);
      }
      const Output band{output.corner + first * output.stride, output.stride, detail::Min(output.lines - first, kBand),
                        output.length};
      team.Flush(Lines{band, (Output::kRowMajor ? work.row : work.column) + first});
    }
  }

 private:
  // Rounds one row of fragments, which is 16 lines, into LDS.
  template <class Lines, class Accumulator>
  QUILT_DEVICE static void Stage(Accumulator& sums, int row, std::byte* lines) {
    using Rows = typename Accumulator::Rows;
    using Columns = typename Accumulator::Columns;
    if constexpr (Accumulator::Atom::kMovesMatrices && kSize == 2) {
      const detail::FragmentSource place = Accumulator::Atom::Source(Rows::kSlot, sums.rows.lane);
      QUILT_UNROLL
      for (int column = 0; column < Columns::kFragments; ++column) {
        const auto run = Output::template Round<8>([&](int i) QUILT_LAMBDA { return sums.Fragment(row, column)[i]; });
        const int to =
            Lines::Offset(place.row, sums.columns.Fragment(column) * kSize + place.run * detail::kChunkBytes);
        T::template StoreMatrices<Accumulator::kTransposed>(reinterpret_cast<detail::Chunk*>(lines + to),
                                                            std::bit_cast<detail::Chunk>(run));
      }
    } else {
      constexpr int kRun = detail::Min(Columns::kAdjacent, Output::kChunkElements);
      QUILT_UNROLL
      for (int index = 0; index < Rows::kPerFragment * Columns::kCount; index += kRun) {
        const int i = row * Rows::kPerFragment + index / Columns::kCount;
        const int j = index % Columns::kCount;
        const auto run = Output::template Round<kRun>([&](int next) QUILT_LAMBDA { return sums(i, j + next); });
        const int to = Lines::Offset(sums.rows[i] - sums.rows.Fragment(row), sums.columns[j] * kSize);
        T::StoreLds(reinterpret_cast<detail::Vector<Element, kRun>*>(lines + to), run);
      }
    }
  }
};

}  // namespace quilt
