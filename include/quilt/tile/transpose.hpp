// TransposeInRegisters transposes a small matrix that one lane holds, with byte permutes.
#pragma once

#include "quilt/target/target.hpp"

namespace quilt {
namespace detail {

template <std::size_t kRows, std::size_t kWords>
using WordMatrix = Array<Array<std::uint32_t, kWords>, kRows>;

// A square of 2 x 2 16-bit elements takes two permutes and one of 4 x 4 bytes takes eight. Larger matrices are
// tiled from those.
template <Target T, int kElementBytes, std::size_t kRows, std::size_t kWords>
QUILT_DEVICE auto Transpose(const WordMatrix<kRows, kWords>& in) {
  constexpr std::size_t kSide = 4 / kElementBytes;
  static_assert((kElementBytes == 1 || kElementBytes == 2) && kRows % kSide == 0,
                "elements must have 1 or 2 bytes, and a column must fill whole words");
  WordMatrix<kWords * kSide, kRows / kSide> out;
  QUILT_UNROLL
  for (std::size_t square = 0; square < kRows / kSide * kWords; ++square) {
    const std::size_t down = square / kWords;
    const std::size_t across = square % kWords;
    const auto row = [&](std::size_t i) QUILT_LAMBDA { return in[down * kSide + i][across]; };
    const auto halves = [&](std::size_t i, std::uint32_t upper, std::uint32_t lower) QUILT_LAMBDA {
      out[across * kSide + i][down] = T::template PermuteBytes<0, 1, 4, 5>(upper, lower);
      out[across * kSide + i + 1][down] = T::template PermuteBytes<2, 3, 6, 7>(upper, lower);
    };
    if constexpr (kElementBytes == 2) {
      halves(0, row(0), row(1));
    } else {  // Interleaving pairs of rows leaves two 16-bit problems.
      halves(0, T::template PermuteBytes<0, 4, 1, 5>(row(0), row(1)),
             T::template PermuteBytes<0, 4, 1, 5>(row(2), row(3)));
      halves(2, T::template PermuteBytes<2, 6, 3, 7>(row(0), row(1)),
             T::template PermuteBytes<2, 6, 3, 7>(row(2), row(3)));
    }
  }
  return out;
}

}  // namespace detail

// A row has 32-bit words, and each holds four 8-bit or two 16-bit elements, lowest first.
template <std::size_t kRows, std::size_t kWords>
using RegisterMatrix = std::array<std::array<std::uint32_t, kWords>, kRows>;

template <Target T, int kElementBytes, std::size_t kRows, std::size_t kWords>
QUILT_DEVICE auto TransposeInRegisters(const RegisterMatrix<kRows, kWords>& in) {
  return std::bit_cast<RegisterMatrix<kWords * 4 / kElementBytes, kRows * kElementBytes / 4>>(
      detail::Transpose<T, kElementBytes>(std::bit_cast<detail::WordMatrix<kRows, kWords>>(in)));
}

}  // namespace quilt
