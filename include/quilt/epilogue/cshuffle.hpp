// CShuffleEpilogue: passes the tile through LDS, so that its stores are wide and contiguous.
#pragma once

#include <array>
#include <bit>
#include <cstddef>

#include "quilt/core/attributes.hpp"
#include "quilt/core/shape.hpp"
#include "quilt/core/vector.hpp"
#include "quilt/epilogue/operation.hpp"
#include "quilt/epilogue/output_tile.hpp"
#include "quilt/problem/footprint.hpp"
#include "quilt/problem/work.hpp"
#include "quilt/tile/lds_tile.hpp"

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

  // The second half of a store: swizzled lines in LDS go to global memory. The team says which threads do it.
  template <int kTeamRows>
  struct Drain {
    static constexpr int kLines = Output::kRowMajor ? kTeamRows : Problem::kTileN;
    static constexpr int kLength = Output::kRowMajor ? Problem::kTileN : kTeamRows;
    static constexpr int kPitch = detail::RoundUp(kLength * kSize, 128);
    static constexpr int kLeastScratchBytes = 16 * kPitch;
    static constexpr int ScratchBytes(int rows) { return (Output::kRowMajor ? rows : kLines) * kPitch; }

    Output output{};

    template <int kThreads>
    QUILT_DEVICE void Run(const std::byte* scratch, int thread) const {
      if (output.template HasRunsOf<Output::kChunkElements>()) {
        Move<kThreads, Output::kChunkElements, 8>(scratch, thread);
      } else {
        Move<kThreads, 1, 1>(scratch, thread);
      }
    }

   private:
    // A thread keeps its place in the line, and reads up to kBatch runs before it stores any.
    template <int kThreads, int kRun, int kMostInBatch>
    QUILT_DEVICE void Move(const std::byte* scratch, unsigned thread) const {
      using Run = detail::Vector<Element, kRun>;
      constexpr unsigned kAcross = detail::Min(std::bit_ceil<unsigned>(kLength / kRun), unsigned{T::kWaveSize});
      constexpr int kDown = kThreads / kAcross;
      constexpr int kBatch = detail::Min(kMostInBatch, detail::CeilDiv(kLines, kDown));
      const int first = static_cast<int>(thread / kAcross);
      QUILT_NO_UNROLL
      for (int at = static_cast<int>(thread % kAcross) * kRun; at < output.length; at += kAcross * kRun) {
        Element* to = output.corner + first * output.stride + at;
        int line = first;
        const auto move = [&](auto runs) QUILT_LAMBDA {
          constexpr int kCount = std::tuple_size_v<decltype(runs)>;
          QUILT_NO_UNROLL
          for (; line + (kCount - 1) * kDown < output.lines; line += kCount * kDown) {
            QUILT_UNROLL
            for (int i = 0; i < kCount; ++i) {
              const int from = i * kDown / 8 * 8 * kPitch + detail::Swizzle<kPitch>(line + i * kDown % 8, at * kSize);
              runs[i] = T::LoadLds(reinterpret_cast<const Run*>(scratch + from));
            }
            QUILT_UNROLL
            for (int i = 0; i < kCount; ++i, to += kDown * output.stride) Output::Store(to, runs[i]);
          }
        };
        if constexpr (kBatch > 1) move(std::array<Run, kBatch>{});
        move(std::array<Run, 1>{});
      }
    }
  };

  // A tile that is larger than the team's scratch goes through it in bands of lines.
  template <class Accumulator, class Team>
  QUILT_DEVICE static void Store(const detail::Group& group, const detail::Work& work, Accumulator sums, Team& team) {
    using Lines = Drain<Team::kRows>;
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
        if (kOneBand || (line >= 0 && line < kBand)) Stage<Lines::kPitch>(lines, i, scratch + line * Lines::kPitch);
      }
      team.Flush(Lines{{output.corner + first * output.stride, output.stride, detail::Min(output.lines - first, kBand), output.length}});
    }
  }

 private:
  // Rounds one row of fragments, which is 16 lines, into LDS.
  template <int kPitch, class Accumulator>
  QUILT_DEVICE static void Stage(Accumulator& sums, int row, std::byte* lines) {
    using Rows = typename Accumulator::Rows;
    using Columns = typename Accumulator::Columns;
    if constexpr (Accumulator::Atom::kMovesMatrices && kSize == 2) {
      const detail::FragmentSource place = Accumulator::Atom::Source(Rows::kSlot, sums.rows.lane);
      QUILT_UNROLL
      for (int column = 0; column < Columns::kFragments; ++column) {
        const auto run = Output::template Round<8>([&](int i) QUILT_LAMBDA { return sums.Fragment(row, column)[i]; });
        const int to = detail::Swizzle<kPitch>(place.row, sums.columns.Fragment(column) * kSize + place.run * detail::kChunkBytes);
        T::template StoreMatrices<Accumulator::kTransposed>(reinterpret_cast<detail::Chunk*>(lines + to), std::bit_cast<detail::Chunk>(run));
      }
    } else {
      constexpr int kRun = detail::Min(Columns::kAdjacent, Output::kChunkElements);
      QUILT_UNROLL
      for (int index = 0; index < Rows::kPerFragment * Columns::kCount; index += kRun) {
        const int i = row * Rows::kPerFragment + index / Columns::kCount;
        const int j = index % Columns::kCount;
        const auto run = Output::template Round<kRun>([&](int next) QUILT_LAMBDA { return sums(i, j + next); });
        const int to = detail::Swizzle<kPitch>(sums.rows[i] - sums.rows.Fragment(row), sums.columns[j] * kSize);
        T::StoreLds(reinterpret_cast<detail::Vector<Element, kRun>*>(lines + to), run);
      }
    }
  }
};

}  // namespace quilt
