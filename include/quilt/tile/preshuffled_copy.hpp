// Loads a preshuffled B straight into each wave's fragments, past LDS.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "quilt/core/attributes.hpp"
#include "quilt/core/vector.hpp"
#include "quilt/problem/packed_formats.hpp"
#include "quilt/target/target.hpp"
#include "quilt/tile/global_tile.hpp"

namespace quilt::detail {

template <class Wave>
class PreshuffledCopy {
  using Problem = typename Wave::Problem;
  using T = typename Problem::Target;
  using Global = GlobalTile<Problem, kB>;
  using Atom = typename Wave::Atom;
  using Columns = typename Wave::Columns;
  using Fragment = typename Wave::Fragment;

 public:
  struct Tile {};
  using Registers = std::array<std::array<Fragment, Columns::kFragments>, Wave::kFragmentsDeep>;
  static constexpr int kLoads = Columns::kFragments * Wave::kFragmentsDeep;

  QUILT_DEVICE PreshuffledCopy(const Group& group, const Work& work, const Wave& wave)
      : global_(group, work), columns_(wave.columns) {}

  QUILT_DEVICE static bool HasWholeChunks() { return true; }

  template <bool kCareful>
  QUILT_DEVICE Registers Load(int k) const {
    Registers registers;
    QUILT_UNROLL
    for (int i = 0; i < kLoads; ++i) {
      const int deep = i / Columns::kFragments;
      const int index = i % Columns::kFragments;
      Fragment& fragment = registers[deep][index];
      if constexpr (Atom::kMovesMatrices) {
        QUILT_UNROLL
        for (int word = 0; word < 4; ++word) {
          fragment[word] =
              LoadRun<kCareful, std::uint32_t>(k, deep, index, word * 8 + columns_.lane / 4, columns_.lane % 4 * 4);
        }
      } else {
        fragment = LoadRun<kCareful, Fragment>(k, deep, index, columns_.lane, 0);
      }
    }
    return registers;
  }

 private:
  // What is `skip` bytes into the run at which `lane` would point in LDS.
  template <bool kCareful, class Value>
  QUILT_DEVICE Value LoadRun(int k, int deep, int index, int lane, int skip) const {
    const FragmentSource source = Atom::Source(Columns::kSlot, lane);
    const int byte = deep * Wave::kFragmentBytes + source.run * Wave::kLaneBytes + skip;
    if (kCareful && k + byte / Global::kSize >= global_.end_k) return {};
    const int panel = global_.Clamp(columns_.Fragment(index)) / PreshuffledFormat::kPanel * PreshuffledFormat::kPanel;
    const std::byte* const step =
        global_.data + panel * global_.stride_bytes + std::int64_t{k} * Global::kSize * PreshuffledFormat::kPanel;
    return T::LoadGlobal(reinterpret_cast<const Value*>(step + PreshuffledFormat::OffsetInPanel(source.row, byte)));
  }

  Global global_;
  Columns columns_;
};

}  // namespace quilt::detail
