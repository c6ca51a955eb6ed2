// An epilogue rounds its accumulator into lines of C in LDS, which then move to global memory in wide stores.
#pragma once

#include "quilt/epilogue/output_tile.hpp"
#include "quilt/tile/lds_tile.hpp"

namespace quilt::detail {

// The lines lie in swizzled tiles of 16 lines by 128 bytes, which is free of bank conflicts and is what TMA reads.
template <class Problem, int kOwnRows>
struct StagedLines {
  using T = typename Problem::Target;
  using Output = OutputTile<Problem>;
  using Element = typename Output::Element;
  static constexpr int kSize = sizeof(Element);
  static constexpr int kLines = Output::kRowMajor ? kOwnRows : Problem::kTileN;
  static constexpr int kLength = Output::kRowMajor ? Problem::kTileN : kOwnRows;
  static constexpr int kPitch = RoundUp(kLength * kSize, 128);
  static constexpr int kLeastScratchBytes = 16 * kPitch;

  static constexpr int ScratchBytes(int rows) { return (Output::kRowMajor ? rows : kLines) * kPitch; }
  static constexpr int Offset(unsigned line, unsigned byte) {
    return static_cast<int>(line / 16 * 16 * kPitch + byte / 128 * 16 * 128) + Swizzle<128>(line % 16, byte % 128);
  }

  // A tile that is larger than the scratch goes through it in bands, with flush(first line, lines) after each.
  template <class Accumulator, class WaveGroup, class Flush>
  QUILT_DEVICE static void Fill(Accumulator acc, int lines, WaveGroup& waves, Flush flush) {
    constexpr int kBand = Min(kLines, WaveGroup::kScratchBytes / kPitch / 16 * 16);
    constexpr bool kOneBand = kBand == kLines;
    QUILT_NO_UNROLL
    for (int first = 0; first < (kOneBand ? 1 : lines); first += kBand) {
      std::byte* const scratch = waves.Scratch();
      QUILT_UNROLL
      for (int i = 0; i < Accumulator::Rows::kFragments; ++i) {
        const int line = acc.rows.Fragment(i) - first;
        if (Problem::kShape.heights.least != 0 && first + line >= lines) continue;
        if ((kOneBand && Problem::kWavesK == 1) || (line >= 0 && line < kBand)) Stage(acc, i, scratch + line * kPitch);
      }
      flush(first, Min(lines - first, kBand));
    }
  }

 private:
  // Rounds one row of fragments, which is 16 lines, into LDS.
  template <class Accumulator>
  QUILT_DEVICE static void Stage(Accumulator& acc, int row, std::byte* lines) {
    using Rows = typename Accumulator::Rows;
    using Columns = typename Accumulator::Columns;
    if constexpr (Accumulator::Atom::kMovesMatrices && kSize == 2) {
      const FragmentSource place = Accumulator::Atom::Source(Rows::kSlot, acc.rows.lane);
      QUILT_UNROLL
      for (int column = 0; column < Columns::kFragments; ++column) {
        const auto run = Output::template Round<8>([&](int i) QUILT_LAMBDA { return acc.Fragment(row, column)[i]; });
        const int to = Offset(place.row, acc.columns.Fragment(column) * kSize + place.run * kChunkBytes);
        T::template StoreMatrices<Accumulator::kTransposed>(reinterpret_cast<Chunk*>(lines + to),
                                                            std::bit_cast<Chunk>(run));
      }
    } else {
      constexpr int kRun = Min(Columns::kAdjacent, Output::kChunkElements);
      QUILT_UNROLL
      for (int index = 0; index < Rows::kPerFragment * Columns::kCount; index += kRun) {
        const int i = row * Rows::kPerFragment + index / Columns::kCount;
        const int j = index % Columns::kCount;
        const auto run = Output::template Round<kRun>([&](int next) QUILT_LAMBDA { return acc(i, j + next); });
        const int to = Offset(acc.rows[i] - acc.rows.Fragment(row), acc.columns[j] * kSize);
        T::StoreLds(reinterpret_cast<Vector<Element, kRun>*>(lines + to), run);
      }
    }
  }
};

template <class Problem, int kOwnRows>
struct StagedOutput : StagedLines<Problem, kOwnRows> {
  using T = typename Problem::Target;
  using Lines = StagedLines<Problem, kOwnRows>;
  using Output = OutputTile<Problem>;
  using Element = typename Output::Element;
  static constexpr bool kByWaveGroup = false;  // any threads may drain it

  Output output{};
  int first_line = 0;  // of the whole matrix

  // kThreads threads store all but the first `skipped` lines.
  template <int kThreads>
  QUILT_DEVICE void Drain(const Group& /*group*/, const Work& /*work*/, const std::byte* scratch, int thread,
                          int skipped = 0) const {
    if (output.template HasRunsOf<Output::kChunkElements>()) {
      Move<kThreads, Output::kChunkElements>(scratch, thread, skipped);
    } else {
      Move<kThreads, 1>(scratch, thread, skipped);
    }
  }

 private:
  // A thread keeps its place in the line.
  template <int kThreads, int kRun>
  QUILT_DEVICE void Move(const std::byte* scratch, unsigned thread, int skipped) const {
    using Run = Vector<Element, kRun>;
    constexpr unsigned kAcross = Min(BitCeil(Lines::kLength / kRun), unsigned{T::kWaveSize});
    constexpr int kDown = kThreads / kAcross;
    const int first = skipped + static_cast<int>(thread / kAcross);
    QUILT_NO_UNROLL
    for (int at = static_cast<int>(thread % kAcross) * kRun; at < output.length; at += kAcross * kRun) {
      Element* to = output.corner + first * output.stride + at;
      QUILT_NO_UNROLL
      for (int line = first; line < output.lines; line += kDown, to += kDown * output.stride)
        Output::Store(to, T::LoadLds(reinterpret_cast<const Run*>(scratch + Lines::Offset(line, at * Lines::kSize))));
    }
  }
};

}  // namespace quilt::detail
