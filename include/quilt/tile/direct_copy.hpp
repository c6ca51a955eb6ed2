// Loads a wave's step of B, with its scales, from global memory into the registers of the lanes that multiply it.
#pragma once

#include "quilt/tile/direct_layout.hpp"
#include "quilt/tile/global_tile.hpp"
#include "quilt/tile/window.hpp"

namespace quilt::detail {

template <class Scaling>
class DirectCopy {
  using Layout = DirectLayout<Scaling>;
  using Wave = typename Layout::Wave;
  using Problem = typename Scaling::Problem;
  using T = typename Problem::Target;
  using BScales = typename Scaling::BScales;
  using Scale = typename BScales::Scale;
  static constexpr int kRunBytes = BytesOf(Problem::kBType, Layout::kRun);
  using Part = Packed<Min(kRunBytes, kChunkBytes)>;
  static_assert(Layout::kBlock == Layout::kStep, "a lane has no registers for the scales of several blocks");

  // A lane scales the columns of its accumulator, and decodes those that it loads. On NVIDIA they are the same.
  static constexpr bool kScalesColumns = Scaling::kBBlocks && Layout::kPromotes;
  static constexpr bool kSameColumns = Layout::kLines == 2 && kScalesColumns;
  static constexpr int kLineScales = !Scaling::kHasAddends || kSameColumns ? 0
                                     : Scaling::kInDecoder                 ? Layout::kRuns
                                                                           : 1;

 public:
  static constexpr int kLines = Wave::Columns::kFragments * Layout::kLines;
  using Run = Packed<kRunBytes>;

  // Scales wait here as they were loaded, because arithmetic on them would wait for the loads.
  struct Staged {
    Array<Array<Run, kLines>, Layout::kRuns> runs;
    Array<Scale, kScalesColumns ? Wave::Columns::kCount : 0> of_columns;
    Array<Array<Scale, kLines>, kLineScales> of_lines;
  };

  QUILT_DEVICE DirectCopy(const Group& group, const Work& work, const Wave& wave)
      : global_(group, work),
        scales_(group, work),
        columns_(wave.columns),
        window_(Corner(), [&](int line) QUILT_LAMBDA {
          return Start(Column(line)) + Advance(Layout::RunStart(wave.columns.lane, 0));
        }) {}

  // Runs past the end of K are zeros.
  QUILT_DEVICE void Load(int k, Staged& staged) const {
    const bool live = k < global_.end_k;
    if (!T::kHasBuffers && !live) return;
    QUILT_UNROLL
    for (int i = 0; i < Layout::kRuns * kLines; ++i) {
      const int run = i % Layout::kRuns;
      const bool exists = Layout::RunStart(columns_.lane, run) < global_.end_k - k;
      Array<Part, kRunBytes / sizeof(Part)> parts;
      QUILT_UNROLL
      for (unsigned part = 0; part < parts.size(); ++part) {
        const int further = Layout::RunStart(0, run) + part * Layout::kRun / parts.size();
        parts[part] = window_.template Load<Part>(i / Layout::kRuns, Advance(k) + Advance(further), exists, live);
      }
      staged.runs[run][i / Layout::kRuns] = std::bit_cast<Run>(parts);
    }
    const auto at = [&](int further) QUILT_LAMBDA { return scales_.At(Min(k + further, global_.end_k - 1)); };
    if constexpr (kScalesColumns) {
      const auto place = at(0);
      QUILT_UNROLL
      for (int j = 0; j < Wave::Columns::kCount; ++j) staged.of_columns[j] = scales_.Load(place, columns_[j]);
    }
    if constexpr (kLineScales != 0) {
      QUILT_UNROLL
      for (int i = 0; i < kLineScales; ++i) {
        const auto place = at(Scaling::kInDecoder ? Layout::RunStart(columns_.lane, i) : 0);
        QUILT_UNROLL
        for (int line = 0; line < kLines; ++line) staged.of_lines[i][line] = scales_.Load(place, Column(line));
      }
    }
  }

  // This is what DirectMultiply takes.
  struct Columns {
    Array<Array<Run, kLines>, Layout::kRuns> runs;
    Array<Array<std::uint32_t, kLines>, Layout::kRuns> addends;
    Array<Array<float, Wave::Columns::kCount>, 1> scales;
  };

  QUILT_DEVICE Columns Ready(const Staged& staged) const {
    Columns columns{staged.runs, {}, {}};
    if constexpr (IsFourBit(Problem::kBType) || Scaling::kInDecoder) {
      QUILT_UNROLL
      for (int i = 0; i < Layout::kRuns * kLines; ++i)
        columns.addends[i / kLines][i % kLines] = Addends(staged, i / kLines, i % kLines);
    }
    QUILT_UNROLL
    for (int j = 0; j < Wave::Columns::kCount; ++j) {
      columns.scales[0][j] = 1;
      if constexpr (kScalesColumns) columns.scales[0][j] = scales_.Value(staged.of_columns[j]);
    }
    return columns;
  }

 private:
  // Returns what the decoder needs for one of a lane's runs.
  QUILT_DEVICE std::uint32_t Addends(const Staged& staged, int run, int line) const {
    if constexpr (Scaling::kInDecoder) {
      return std::bit_cast<std::uint32_t>(scales_.Value(staged.of_lines[run][line]));
    } else if constexpr (!Scaling::kZeroPoints) {
      return Layout::Decoder::kPlainAddends;
    } else if constexpr (kSameColumns) {
      return scales_.Addends(staged.of_columns[line]);
    } else {
      return scales_.Addends(staged.of_lines[0][line]);
    }
  }

  QUILT_DEVICE int Column(int line) const {
    return columns_.Fragment(line / Layout::kLines) + Layout::Line(columns_.lane, line % Layout::kLines);
  }
  QUILT_DEVICE const std::byte* Corner() const { return global_.data + global_.rows.base * global_.stride_bytes; }

  QUILT_DEVICE std::int64_t Start(int column) const {
    constexpr unsigned kPanel = Problem::kOptions.preshuffled_b ? PreshuffledFormat::kPanel : 1;
    const auto line = static_cast<unsigned>(global_.Clamp(column) - global_.rows.base);
    return line / kPanel * kPanel * global_.stride_bytes + line % kPanel * kChunkBytes;
  }
  QUILT_DEVICE static std::int64_t Advance(unsigned k) {
    const unsigned bytes = BytesOf(Problem::kBType, k);
    return Problem::kOptions.preshuffled_b ? PreshuffledFormat::OffsetInPanel(0, bytes) : bytes;
  }

  GlobalTile<Problem, kB> global_;
  BScales scales_;
  typename Wave::Columns columns_;
  Window<T, kLines> window_;
};

}  // namespace quilt::detail
