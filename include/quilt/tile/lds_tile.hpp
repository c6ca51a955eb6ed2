// These are the layouts of one operand's tile in LDS.
#pragma once

#include "quilt/quant/widen.hpp"

namespace quilt::detail {

// Returns the offset of a byte among rows whose chunks are permuted, so that kPeriod rows of one column cover as many
// chunks' banks. The pattern then repeats. kRowBytes is a power of two from 32.
template <int kRowBytes, int kPeriod = 8>
constexpr int Swizzle(int row, int byte) {
  constexpr unsigned kChunks = Min(kRowBytes / kChunkBytes, kPeriod);
  return row * kRowBytes +
         (byte ^ static_cast<int>(static_cast<unsigned>(row) / (kPeriod / kChunks) % kChunks) * kChunkBytes);
}

// K is contiguous. Reads of less than a chunk serve 16 rows at once, so for them every other eight rows have the
// halves of their chunks swapped.
template <class T, DataType kType, int kRows, int kDepth, bool kNarrowReads = false>
struct LdsTile {
  static constexpr bool kSwapsHalves = kNarrowReads;
  static constexpr DataType kElementType = kType;
  static constexpr int kRowBytes = BytesOf(kType, kDepth);
  static constexpr int kWidestRead = kChunkBytes;
  static constexpr int kPeriod = kRowBytes >= 256 ? T::kLdsBanks.for_wide_reads / 4 : 8;
  static constexpr int kPeriodBytes = kPeriod * kChunkBytes;  // a distance along a row that the swizzle keeps
  static constexpr int kFragmentPitch = 16 * kRowBytes;
  alignas(128) Array<std::byte, std::size_t{kRows} * kRowBytes> bytes;

  // Returns where, among 16 rows, a lane points to get the bytes of `row` from `byte` on.
  static constexpr int Locate(int row, int byte) {
    return Swizzle<kRowBytes, kPeriod>(row, byte) ^ (kSwapsHalves ? row & 8 : 0);
  }

  template <class Atom, class Run>
  QUILT_DEVICE Run Read(int offset) const {
    const auto* const run = reinterpret_cast<const Run*>(bytes.data() + offset);
    if constexpr (Atom::kMovesMatrices) {
      return T::LoadMatrices(run);
    } else {
      return T::LoadLds(run);
    }
  }

  // Returns where element `k` of a row is. kPeriod rows further on it is at a constant distance.
  static constexpr int OffsetOf(int row, int k) { return Swizzle<kRowBytes, kPeriod>(row, BytesOf(kType, k)); }

  // Stores consecutive elements of type kFrom, `base` rows (a multiple of kPeriod) after `offset`.
  template <DataType kFrom, int kWords>
  QUILT_DEVICE void Write(int base, int offset, const Vector<std::uint32_t, kWords>& elements) {
    auto decoded = Decode<T, kFrom, kType>(elements);
    if constexpr (kSwapsHalves) {
      const std::uint32_t picks = ((base + offset / kRowBytes) & 8) != 0 ? 0x7654 : 0x3210;
      QUILT_UNROLL
      for (int i = 0; i < 4; ++i) decoded[i] = T::PickBytes(elements[i], elements[i ^ 2], picks);
    }
    constexpr int kBytes = sizeof(decoded);
    constexpr int kPiece = Min(kBytes, kChunkBytes);
    QUILT_UNROLL
    for (int i = 0; i < kBytes / kPiece; ++i) {
      std::byte* const to = bytes.data() + base * kRowBytes + (offset ^ i * kPiece);
      T::StoreLds(reinterpret_cast<Packed<kPiece>*>(to), Piece<kPiece>(decoded, i));
    }
  }
};

// Targets that transpose as they read have panels of 16 rows, in which the 16 elements of one k are contiguous. A gap
// after each panel spreads the writes over the banks.
template <class T, DataType kType, int kRows, int kDepth>
struct PanelTile {
  static constexpr unsigned kLineBytes = 16 * SizeOf(kType);
  static constexpr int kWidestRead = 8;
  static constexpr int kPeriodBytes = kDepth * SizeOf(kType);
  static constexpr int kFragmentPitch = (kDepth + 1) * kLineBytes;
  alignas(128) Array<std::byte, std::size_t{kRows} / 16 * kFragmentPitch> bytes;

  static constexpr int Locate(int row, int byte) { return Spread(16 * byte + row * kWidestRead); }

  template <class Atom, class Run>
  QUILT_DEVICE Run Read(int offset) const {
    return T::template LoadTransposed<SizeOf(kType)>(reinterpret_cast<const Run*>(bytes.data() + offset));
  }

  // Stores one k of consecutive rows.
  template <DataType kFrom>
  QUILT_DEVICE void Write(unsigned row, int k, const Chunk& elements) {
    const auto decoded = Decode<T, kFrom, kType>(elements);
    std::byte* const to = bytes.data() + row / 16 * kFragmentPitch + Spread(k * kLineBytes + row % 16 * SizeOf(kType));
    QUILT_UNROLL
    for (unsigned i = 0; i < sizeof(decoded) / kChunkBytes; ++i)
      T::StoreLds(reinterpret_cast<Chunk*>(to) + i, Piece<kChunkBytes>(decoded, i));
  }

 private:
  // Neighbouring runs of K are 256 bytes apart, and take different halves of the banks.
  static constexpr int Spread(unsigned offset) { return static_cast<int>(offset ^ (offset >> 1 & 128)); }
};

}  // namespace quilt::detail
