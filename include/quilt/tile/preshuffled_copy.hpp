// Loads a preshuffled B straight into each wave's fragments, past LDS.
#pragma once

#include "quilt/tile/global_tile.hpp"
#include "quilt/tile/window.hpp"

namespace quilt::detail {

template <class Wave>
class PreshuffledCopy {
  using Problem = typename Wave::Problem;
  using T = typename Problem::Target;
  using Global = GlobalTile<Problem, kB>;
  using Atom = typename Wave::Atom;
  using Columns = typename Wave::Columns;
  using Fragment = typename Wave::Fragment;

  // NVIDIA's fragments come word by word, from the rows that other lanes would point at.
  static constexpr int kWordBytes = Atom::kMovesMatrices ? 4 : Wave::kRunBytes;
  static constexpr int kWords = Wave::kLaneBytes / kWordBytes;
  using Word = Packed<kWordBytes>;
  static constexpr int kLaneColumns = Atom::kMovesMatrices ? 2 : 1;  // of each fragment, 8 apart

 public:
  struct Tile {};
  using Staged = Array<Array<Fragment, Columns::kFragments>, Wave::kFragmentsDeep>;
  using First = Staged;
  static constexpr int kLoads = Columns::kFragments * Wave::kFragmentsDeep * kWords;
  static constexpr bool kDirect = false;
  static constexpr bool kBuffered = T::kHasBuffers;

  QUILT_DEVICE PreshuffledCopy(const Group& group, const Work& work, const Wave& wave)
      : global_(group, work),
        columns_(wave.columns),
        first_byte_(wave.FirstK() * Global::kSize),
        window_(Corner(), [&](int place) QUILT_LAMBDA { return Start(place); }) {}

  QUILT_DEVICE bool CanStream() const {
    return decltype(window_)::Reaches(RoundUp(global_.rows.span, kPanel) * global_.stride_bytes);
  }

  QUILT_DEVICE Staged LoadCarefully(int k) const {
    return Gather([&](int deep, int index, int word) QUILT_LAMBDA {
      if (k + Byte(deep, word) / Global::kSize >= global_.end_k) return Word{};
      return T::LoadGlobal(
          reinterpret_cast<const Word*>(Corner() + Start(Place(index, word)) + Advance(k) + Further(deep, word)));
    });
  }

  QUILT_DEVICE Staged Load(const Step& step) const {
    return Gather([&](int deep, int index, int word) QUILT_LAMBDA {
      const bool exists = step.depth == Problem::kTileK || Byte(deep, word) / Global::kSize < step.depth;
      return window_.template Load<Word>(Place(index, word), Advance(step.k) + Further(deep, word), exists,
                                         global_.Has(step));
    });
  }

 private:
  static constexpr int kPanel = PreshuffledFormat::kPanel;

  template <class LoadWord>
  QUILT_DEVICE static Staged Gather(LoadWord load) {
    Array<Word, kLoads> words;
    QUILT_UNROLL
    for (int i = 0; i < kLoads; ++i)
      words[i] = load(i / kWords / Columns::kFragments, i / kWords % Columns::kFragments, i % kWords);
    return std::bit_cast<Staged>(words);
  }

  // Returns a word's column in its panel, and its byte in the step.
  static constexpr std::pair<int, int> Locate(int lane, int deep, int word) {
    const FragmentSource source = Atom::Source(Columns::kSlot, Atom::kMovesMatrices ? word * 8 + lane / 4 : lane);
    return {source.row, Wave::Byte(deep, source.run, Atom::kMovesMatrices ? lane % 4 * 4 : word * sizeof(Word))};
  }
  // A lane has a place in the window for each of its columns. Every lane's word lies as much further on.
  static constexpr int Place(int index, int word) { return index * kLaneColumns + Locate(0, 0, word).first / 8; }
  static constexpr std::int64_t Further(int deep, int word) {
    return PreshuffledFormat::OffsetInPanel(0, Locate(0, deep, word).second);
  }
  QUILT_DEVICE int Byte(int deep, int word) const { return first_byte_ + Locate(columns_.lane, deep, word).second; }

  QUILT_DEVICE static std::int64_t Advance(int k) { return std::int64_t{k} * Global::kSize * kPanel; }
  QUILT_DEVICE const std::byte* Corner() const { return global_.data + global_.rows.base * global_.stride_bytes; }
  QUILT_DEVICE std::int64_t Start(int place) const {
    const auto [first, byte] = Locate(columns_.lane, 0, 0);
    const auto column = static_cast<unsigned>(
        global_.Clamp(columns_.Fragment(place / kLaneColumns) + place % kLaneColumns * 8 + first) - global_.rows.base);
    return column / kPanel * kPanel * global_.stride_bytes +
           PreshuffledFormat::OffsetInPanel(column % kPanel, first_byte_ + byte);
  }

  Global global_;
  Columns columns_;
  int first_byte_;
  Window<T, Columns::kFragments * kLaneColumns> window_;
};

}  // namespace quilt::detail
