// Copies a 2:4 sparse A from global memory, through registers, into LDS.
#pragma once

#include "quilt/tile/row_copy.hpp"

namespace quilt::detail {

// A chunk of eight elements travels as its four kept values and their places. It stays
// so in LDS if the target has sparse instructions, and is expanded otherwise.
template <class Wave>
class SparseCopy : public RowCopy<Wave, kA> {
  using Base = RowCopy<Wave, kA>;
  using T = typename Base::T;

 public:
  using typename Base::Staged;
  using typename Base::Tile;

  using Base::Base;
  static constexpr bool kBuffered = false;

  QUILT_DEVICE static bool CanStream() { return true; }

  // The format pads K with zeros, so no step is ragged.
  QUILT_DEVICE Staged Load(const Step& step) const {
    Staged registers;
    QUILT_UNROLL
    for (int pass = 0; pass < Base::kPasses; ++pass) {
      const std::byte* const line = this->Line(pass);
      const auto kept =
          T::LoadGlobal(reinterpret_cast<const Packed<8>*>(line + SparseFormat::ValuesOffset(step.k + this->K(pass))));
      const auto places = T::LoadGlobal(
          reinterpret_cast<const std::uint8_t*>(line + SparseFormat::PlacesOffset(step.k + this->K(pass))));
      registers[pass] = {{kept[0], kept[1], places, 0}};
    }
    return registers;
  }

  QUILT_DEVICE void Write(Staged registers, Tile& tile) const {
    if constexpr (!T::kHasSparse) {
      QUILT_UNROLL
      for (int pass = 0; pass < Base::kPasses; ++pass) {
        const Chunk& chunk = registers[pass];
        registers[pass] =
            std::bit_cast<Chunk>(Array<std::uint64_t, 2>{Expand(chunk[0], chunk[2]), Expand(chunk[1], chunk[2] >> 4)});
      }
    }
    Base::Write(registers, tile);
  }

  QUILT_DEVICE void CopyCarefully(int k, Tile& tile) const { Write(Load({k, 0}), tile); }

 private:
  QUILT_DEVICE static std::uint64_t Expand(std::uint32_t pair, std::uint32_t places) {
    return std::uint64_t{pair & 0xFFFF} << 16 * (places & 3) | std::uint64_t{pair >> 16} << 16 * (places >> 2 & 3);
  }
};

}  // namespace quilt::detail
