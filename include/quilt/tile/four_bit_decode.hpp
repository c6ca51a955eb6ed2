// Widens four-bit values in registers, a word of results at a time. Every value survives exactly: zero points are
// subtracted here, but scales multiply the sums, in float32.
#pragma once

#include "quilt/target/target.hpp"

namespace quilt::detail {

template <class T, DataType kFrom, DataType kTo>
class FourBitDecoder {
  using Wide = ElementOf<kTo>;
  static constexpr bool kFp16 = kTo == DataType::kFp16;
  static constexpr std::uint32_t Pair(float low, float high) {
    return Wide(low).bits | std::uint32_t{Wide(high).bits} << 16;
  }

 public:
  // A nibble is put into the mantissa of a large number, and an addend takes that away together with the zero point.
  // In fp16 the odd nibble stays where it is, and so counts 16 times.
  static constexpr std::uint32_t kPlainAddends = kFp16 ? Pair(-1032, -72) : Pair(-136, -136);
  static constexpr std::uint32_t kAddendStep = kFp16 ? 0x00100001 : 0x00010001;  // for a zero point of 1

  // The whole wave constructs it.
  QUILT_DEVICE FourBitDecoder() {
    // An instruction holds only one constant, and ptxas would make the others anew for each use.
    if constexpr (kFrom == DataType::kFp4 && SizeOf(kTo) == 2) {
      const int zero = T::Opaque(T::LaneId()) / T::kWaveSize;
      positives_ = zero + 0x0F0E0D0C;
      negatives_ = zero + 0x090A0B0C;
      large_ = zero + (kFp16 ? 0x64 : 0x43);
    }
  }

  // Word `index` of the values that eight bytes decode to. Lanes that share a run ask for different words.
  QUILT_DEVICE static std::uint32_t Word(std::uint32_t low, std::uint32_t high, unsigned index, std::uint32_t addends) {
    if constexpr (SizeOf(kTo) == 1) {
      return Float8s(T::PickBytes(low, high, index * 0x22 + 0x10));
    } else if constexpr (kFrom == DataType::kFp4 && T::kHasMx) {
      return T::template WidenFp4<Wide>(low, index);
    } else if constexpr (kFrom == DataType::kFp4) {
      return Fp4Words(index < 2 ? low : low >> 16)[index % 2];
    } else if constexpr (kFp16) {
      constexpr std::uint32_t kFactors = Pair(1, 1.0F / 16);
      const std::uint32_t twice = T::PickBytes(low, 0, index * 0x101 + 0x4040);
      return T::template MultiplyAddHalves<Wide>(T::template MaskInto<0x00F0000F>(twice, 0x64006400), kFactors,
                                                 addends);
    } else {
      constexpr std::uint32_t kFactors = Pair(1, 1);
      const std::uint32_t spread = T::PickBytes(low, 0, index + 0x4440) * 0x1001;
      return T::template MultiplyAddHalves<Wide>(T::template MaskInto<0x000F000F>(spread, 0x43004300), kFactors,
                                                 addends);
    }
  }

  // All of a run, whose one column has one zero point.
  template <int kWords>
  QUILT_DEVICE static auto Run(const Vector<std::uint32_t, kWords>& packed, std::uint32_t addends) {
    constexpr int kEach = 2 * SizeOf(kTo);
    Vector<std::uint32_t, kEach * kWords> wide;
    QUILT_UNROLL
    for (int i = 0; i < kEach * kWords; ++i) wide[i] = Word(packed[i / kEach], 0, i % kEach, addends);
    return wide;
  }

  // For atoms that move matrices, where four lanes share each run of 16 bytes: fragment `deep` of those that `chunks`
  // hold, from the lane's two rows.
  template <class Atom, Slot kSlot>
  QUILT_DEVICE Chunk Matrices(const Array<Chunk, 2>& chunks, int deep, unsigned lane,
                              const Array<std::uint32_t, 2>& addends) const {
    constexpr int kRunWords = 2 / SizeOf(kTo);
    Chunk fragment;
    QUILT_UNROLL
    for (int word = 0; word < 4; ++word) {
      const FragmentSource source = Atom::Source(kSlot, word * 8);
      const Chunk& chunk = chunks[source.row / 8];
      const int first = (2 * deep + source.run) * kRunWords;
      if constexpr (kFrom == DataType::kFp4 && kRunWords == 1) {
        fragment[word] =
            Fp4Pairs(T::PickBytes(chunk[2 * deep], chunk[2 * deep + 1], lane % 4 * 0x11 + 0x40))[source.run];
      } else {
        fragment[word] = Word(chunk[first], chunk[first + kRunWords - 1], lane % 4, addends[source.row / 8]);
      }
    }
    return fragment;
  }

 private:
  // Looks up both bytes of each of the four lowest nibbles. With no floating-point arithmetic, no flag can flush 0.5,
  // which is e2m1's subnormal.
  QUILT_DEVICE static Packed<8> Fp4Words(std::uint32_t nibbles) {
    constexpr Array<std::uint32_t, 4> kTable = {Codes(0), Codes(4), Codes(0, 1), Codes(4, 1)};
    const std::uint32_t signs = T::template PermuteBytes<0, 4, 1, 5>(nibbles << 4, nibbles) & 0x80808080;
    const std::uint32_t low = kFp16 ? 0 : T::PickBytes(kTable[0], kTable[1], nibbles & 0x7777);
    const std::uint32_t high = T::PickBytes(kTable[2], kTable[3], nibbles & 0x7777) | signs;
    return {{T::template PermuteBytes<0, 4, 1, 5>(low, high), T::template PermuteBytes<2, 6, 3, 7>(low, high)}};
  }

  // The same in fewer instructions, where a pick can give zero. A table for each sign gives 12 plus twice the value,
  // which goes into the mantissa of a large number.
  QUILT_DEVICE Packed<8> Fp4Pairs(std::uint32_t nibbles) const {
    constexpr std::uint32_t kHalves = Pair(0.5F, 0.5F);
    constexpr std::uint32_t kAddends = kFp16 ? Pair(-518, -518) : Pair(-70, -70);
    const std::uint32_t bytes =
        T::PickOrZero(positives_, 0x18141210, nibbles) + T::PickOrZero(negatives_, 0x00040608, nibbles ^ 0x8888);
    return {
        {T::template MultiplyAddHalves<Wide>(T::template PermuteBytes<0, 4, 1, 4>(bytes, large_), kHalves, kAddends),
         T::template MultiplyAddHalves<Wide>(T::template PermuteBytes<2, 4, 3, 4>(bytes, large_), kHalves, kAddends)}};
  }

  // Returns one byte of each of the four wide values from nibble `first`.
  static constexpr std::uint32_t Codes(unsigned first, int byte = 0) {
    std::uint32_t codes = 0;
    for (unsigned i = 0; i < 4; ++i)
      codes |= (EncodeFloat(FormatOf(kTo), DecodeNibble(kFrom, first + i)) >> 8 * byte & 0xFF) << 8 * i;
    return codes;
  }

  // Looks the four lowest nibbles up in a table of all sixteen.
  QUILT_DEVICE static std::uint32_t Float8s(std::uint32_t nibbles) {
    constexpr Array<std::uint32_t, 4> kTable = {Codes(0), Codes(4), Codes(8), Codes(12)};
    const std::uint32_t lower = T::PickBytes(kTable[0], kTable[1], nibbles & 0x7777);
    const std::uint32_t upper = T::PickBytes(kTable[2], kTable[3], nibbles & 0x7777);
    return T::PickBytes(lower, upper, (nibbles >> 1 & 0x4444) | 0x3210);
  }

  std::uint32_t positives_ = 0;
  std::uint32_t negatives_ = 0;
  std::uint32_t large_ = 0;
};

}  // namespace quilt::detail
