// A matrix instruction for MX operands applies power-of-two scales itself, from the bytes of a register. So they stay
// bytes in LDS, arranged as that instruction wants them. Both classes hold a step's exponents for one operand.
#pragma once

#include "quilt/target/target.hpp"

namespace quilt::detail {

// A tile has `length` rows or columns, which `waves` share. Its step has `blocks` of `depth` elements. Writers move on
// by `pitch` rows in each pass, and the last pass may end outside the tile.
struct ExponentShape {
  int length;
  int waves;
  bool take_turns;
  int blocks;
  int depth;
  int pitch;
};

// On gfx950 each 16 lanes give the scales of one block, and a word has a byte for each of four fragments.
template <class T, ExponentShape kShape>
class ExponentsByFragment {
  static constexpr bool kTakeTurns = kShape.take_turns;
  static constexpr unsigned kWaves = kShape.waves;
  static constexpr unsigned kPitch = kShape.pitch;
  static constexpr unsigned kFragments = Max(kShape.length / 16 / kShape.waves, 1);  // of a wave
  static constexpr int kWordPitch = kTakeTurns ? 16 * kWaves : 16;
  static constexpr int kWavePitch = kTakeTurns ? 16 : 16 * CeilDiv(kFragments, 4);
  static constexpr int kWritten = RoundUp(kShape.length, kPitch);
  static constexpr int kSize =
      kTakeTurns ? CeilDiv(kWritten, 64 * kWaves) * kWordPitch : CeilDiv(kWritten, 16 * kFragments) * kWavePitch;

 public:
  // With powers of two, a pass moves every lane's address by the same constant.
  QUILT_DEVICE void Write(int block, unsigned row, unsigned pass, std::uint8_t exponent) {
    constexpr bool kAdds = std::has_single_bit(kPitch * (kTakeTurns ? kWaves : kFragments));
    auto* const bytes = reinterpret_cast<std::uint8_t*>(words_[block].data());
    T::StoreLds(kAdds ? bytes + Byte(row) + Byte(pass * kPitch) : bytes + Byte(row + pass * kPitch), exponent);
  }

  // Fills `words` for a lane's first fragments along `axis`, and the 128 elements of K from `block` on.
  template <class Axis, std::size_t kCount>
  QUILT_DEVICE void Read(int block, const Axis& axis, Array<int, kCount>& words) const {
    constexpr int kDepth = kShape.depth;
    const int* const mine = words_[block + axis.lane / 16 * 32 / kDepth].data() + Byte(axis.origin) / 4;
    QUILT_UNROLL
    for (unsigned i = 0; i < kCount; ++i) words[i] = T::LoadLds(mine + axis.lane % 16 + i * kWordPitch);
  }

 private:
  static constexpr unsigned Byte(unsigned row) {
    const unsigned wave = kTakeTurns ? row / 16 % kWaves : row / 16 / kFragments;
    const unsigned fragment = kTakeTurns ? row / 16 / kWaves : row / 16 % kFragments;
    return (wave * kWavePitch + fragment / 4 * kWordPitch + row % 16) * 4 + fragment % 4;
  }

  Array<Array<int, RoundUp(kSize, 64) + 16>, kShape.blocks> words_;  // the padding puts the next block in other banks
};

// On gfx1250 each 16 lanes give the scales of one fragment, and a word has a byte for each of four blocks of 32.
template <class T, ExponentShape kShape>
class ExponentsByBlock {
  static constexpr unsigned kPitch = kShape.pitch;
  static constexpr unsigned kTurns = kShape.take_turns ? kShape.waves : 1;
  static constexpr unsigned kPeriod = 32 * kTurns;

 public:
  QUILT_DEVICE void Write(int block, unsigned row, unsigned pass, std::uint8_t exponent) {
    const unsigned word = kPitch % kPeriod == 0 ? Word(row) + pass * kPitch : Word(row + pass * kPitch);
    T::StoreLds(reinterpret_cast<std::uint8_t*>(words_[block / 4].data() + word) + block % 4, exponent);
  }

  template <class Axis, std::size_t kCount>
  QUILT_DEVICE void Read(int block, const Axis& axis, Array<int, kCount>& words) const {
    const int* const mine = words_[block / 4].data() + Word(axis.origin) + axis.lane;
    QUILT_UNROLL
    for (unsigned i = 0; i < kCount; ++i) words[i] = T::LoadLds(mine + i * kPeriod);
  }

 private:
  // A wave reads two of its fragments at once, so they lie side by side.
  static constexpr unsigned Word(unsigned row) {
    if constexpr (kTurns == 1) return row;
    return row / kPeriod * kPeriod + row / 16 % kTurns * 32 + row / 16 / kTurns % 2 * 16 + row % 16;
  }

  // A last fragment may have no partner.
  Array<Array<int, RoundUp(RoundUp(kShape.length, kPitch) + 16, kPeriod)>, kShape.blocks / 4> words_;
};

template <class T, ExponentShape kShape>
using Exponents = std::conditional_t<T::kScalesByBlock, ExponentsByBlock<T, kShape>, ExponentsByFragment<T, kShape>>;

}  // namespace quilt::detail
