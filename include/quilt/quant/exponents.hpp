// gfx950's matrix instruction applies power-of-two scales itself, and picks each from one byte of a register. So they
// stay bytes in LDS, where a word holds a lane's for four fragments.
#pragma once

#include "quilt/target/target.hpp"

namespace quilt::detail {

// These are one block's exponents for a tile's kLength rows or columns, which kWaves waves share. There is room to
// write up to a multiple of kMultiple.
template <class T, int kLength, int kWaves, bool kTakeTurns, int kMultiple>
class Exponents {
  static constexpr unsigned kFragments = Max(kLength / 16 / kWaves, 1);  // of a wave
  static constexpr int kWords = CeilDiv(kFragments, 4);
  static constexpr int kWordPitch = kTakeTurns ? 16 * kWaves : 16;
  static constexpr int kWavePitch = kTakeTurns ? 16 : 16 * kWords;
  static constexpr int kWritten = RoundUp(kLength, kMultiple);
  static constexpr int kSize =
      kTakeTurns ? CeilDiv(kWritten, 64 * kWaves) * kWordPitch : CeilDiv(kWritten, 16 * kFragments) * kWavePitch;

 public:
  // Writes that of row + pass * kMultiple. With powers of two, a pass moves every lane's address by the same constant.
  QUILT_DEVICE void Write(unsigned row, unsigned pass, std::uint8_t exponent) {
    constexpr bool kAdds = std::has_single_bit(kMultiple * (kTakeTurns ? kWaves : kFragments));
    auto* const bytes = reinterpret_cast<std::uint8_t*>(words_.data());
    T::StoreLds(kAdds ? bytes + Byte(row) + Byte(pass * kMultiple) : bytes + Byte(row + pass * kMultiple), exponent);
  }

  // Fills `words` with the exponents of a lane's first fragments along `axis`.
  template <class Axis, std::size_t kCount>
  QUILT_DEVICE void Read(const Axis& axis, Array<int, kCount>& words) const {
    QUILT_UNROLL
    for (unsigned i = 0; i < kCount; ++i)
      words[i] = T::LoadLds(words_.data() + Byte(axis.origin) / 4 + axis.lane % 16 + i * kWordPitch);
  }

 private:
  static constexpr unsigned Byte(unsigned row) {
    const unsigned wave = kTakeTurns ? row / 16 % kWaves : row / 16 / kFragments;
    const unsigned fragment = kTakeTurns ? row / 16 / kWaves : row / 16 % kFragments;
    return (wave * kWavePitch + fragment / 4 * kWordPitch + row % 16) * 4 + fragment % 4;
  }

  Array<int, RoundUp(kSize, 64) + 16> words_;  // the padding puts the next block in other banks
};

}  // namespace quilt::detail
