// The weight formats in formats/ share this. kernel/concepts.hpp says what a format must have.
#pragma once

#include "quilt/target/target.hpp"

namespace quilt::detail {

// An element type such as Int4 stands for its format, whose file specializes this.
template <class Element>
struct WeightFormatFor : std::type_identity<Element> {};
template <class Element>
using WeightFormatOf = typename WeightFormatFor<Element>::type;

template <class Half>
constexpr std::uint32_t PairOf(float low, float high) {
  return Half(low).bits | std::uint32_t{Half(high).bits} << 16;
}

// Any sixteen values can be decoded by looking up their bytes. A format may bring a faster Decoder for 16 bits.
template <class T, class Format, DataType kTo>
struct TableDecoder {
  static constexpr std::uint32_t kPlainAddends = 0;

  // Returns word `index` of the values that the codes in `low` and `high` decode to.
  QUILT_DEVICE static std::uint32_t Word(std::uint32_t low, std::uint32_t high, unsigned index,
                                         std::uint32_t /*addends*/) {
    const unsigned half = SizeOf(kTo) == 1 ? index : index / 2;
    const std::uint32_t codes = FourCodes(low, high, half);
    if constexpr (SizeOf(kTo) == 1) return LookUp<0>(codes);
    return T::PickBytes(LookUp<0>(codes), LookUp<1>(codes), index % 2 * 0x2222 + 0x5140);
  }
  // Returns four of the codes, as the target's byte permute takes its picks. If those are bytes, they come from `low`,
  // and their high nibbles are not cleared.
  QUILT_DEVICE static std::uint32_t FourCodes(std::uint32_t low, std::uint32_t high, unsigned half) {
    if constexpr (T::kPicksByBytes) return T::PickBytes(low, low >> 4, half * 0x2222 + 0x5140);
    return T::PickBytes(low, high, half * 0x22 + 0x10);
  }
  // Returns one byte of the value of each of the four codes from `first`.
  static constexpr std::uint32_t Bytes(unsigned first, int byte) {
    std::uint32_t bytes = 0;
    for (unsigned i = 0; i < 4; ++i)
      bytes |= (EncodeFloat(FormatOf(kTo), Format::Value(first + i)) >> 8 * byte & 0xFF) << 8 * i;
    return bytes;
  }

 private:
  template <int kByte>
  QUILT_DEVICE static std::uint32_t LookUp(std::uint32_t codes) {
    constexpr Array<std::uint32_t, 4> kTable = {Bytes(0, kByte), Bytes(4, kByte), Bytes(8, kByte), Bytes(12, kByte)};
    constexpr std::uint32_t kOnes = T::kPicksByBytes ? 0x01010101 : 0x1111;
    const auto pick = [](std::uint32_t low, std::uint32_t high, std::uint32_t picks) QUILT_LAMBDA {
      if constexpr (T::kPicksByBytes) {
        return T::PickByBytes(low, high, picks);
      } else {
        return T::PickBytes(low, high, picks);
      }
    };
    return pick(pick(kTable[0], kTable[1], codes & 7 * kOnes), pick(kTable[2], kTable[3], codes & 7 * kOnes),
                (codes >> 1 & 4 * kOnes) | (T::kPicksByBytes ? 0x03020100 : 0x3210));
  }
};

template <class T, class Format, DataType kTo, bool kScales>
struct DecoderOf : TableDecoder<T, Format, kTo> {};
template <class T, class Format, DataType kTo>
  requires(SizeOf(kTo) == 2) && requires { typename Format::template Decoder<T, kTo>; }
struct DecoderOf<T, Format, kTo, false> : Format::template Decoder<T, kTo> {};
template <class T, class Format, DataType kTo>
struct DecoderOf<T, Format, kTo, true> : Format::template ScalingDecoder<T, kTo> {};

// This widens four-bit weights into fragments. Values stay exact: only with kScales do their scales multiply them.
template <class T, class Element, DataType kTo, bool kScales,
          class Base = DecoderOf<T, WeightFormatOf<Element>, kTo, kScales>>
struct FourBitDecoder : Base {
  // A decoder may leave its values divided by a power of two, by which the finished accumulator is then multiplied.
  static constexpr int Divisor() {
    if constexpr (requires { Base::kDivisor; }) return Base::kDivisor;
    return 1;
  }

  // Returns the addends for element `k`. Those of blocks of 16 come in pairs.
  QUILT_DEVICE static std::uint32_t AddendsAt(std::uint32_t addends, unsigned k) {
    if constexpr (kScales && WeightFormatOf<Element>::kScales.k == 16) return addends << (~k & 16);
    return addends;
  }

  // Decodes a whole run, whose one column has one zero point.
  template <int kWords>
  QUILT_DEVICE static auto Run(const Vector<std::uint32_t, kWords>& packed, std::uint32_t addends) {
    constexpr int kEach = 2 * SizeOf(kTo);
    Vector<std::uint32_t, kEach * kWords> wide;
    QUILT_UNROLL
    for (int i = 0; i < kEach * kWords; ++i) wide[i] = Base::Word(packed[i / kEach], 0, i % kEach, addends);
    return wide;
  }

  // Decodes one word, in order unless the decoder interleaves.
  static constexpr bool kInterleaves = requires { requires Base::kInterleaves; };
  QUILT_DEVICE Packed<8 * SizeOf(kTo)> Eight(std::uint32_t codes, std::uint32_t addends) const {
    if constexpr (kInterleaves) {
      return Base::Interleaved(codes, addends);
    } else if constexpr (requires { &Base::Pairs; } && !T::kPicksByBytes) {
      return std::bit_cast<Chunk>(Array<Packed<8>, 2>{this->Pairs(codes, addends), this->Pairs(codes >> 16, addends)});
    } else {
      return Run(Packed<4>{{codes}}, addends);
    }
  }

  // With ldmatrix's layout, four lanes share each run of 16 bytes. This returns fragment `deep` of those that `chunks`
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
      if constexpr (requires { &Base::Pairs; }) {
        const std::uint32_t nibbles = T::PickBytes(chunk[2 * deep], chunk[2 * deep + 1], lane % 4 * 0x11 + 0x40);
        fragment[word] = this->Pairs(nibbles, AddendsAt(addends[source.row / 8], 16 * deep))[source.run];
      } else {
        fragment[word] = Base::Word(chunk[first], chunk[first + kRunWords - 1], lane % 4, addends[source.row / 8]);
      }
    }
    return fragment;
  }
};

}  // namespace quilt::detail
