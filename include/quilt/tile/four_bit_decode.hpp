// Widens four-bit weights into fragments. Values stay exact, because scales multiply the accumulator, in float32.
#pragma once

#include "quilt/quant/weight_format.hpp"
#include "quilt/target/target.hpp"

namespace quilt::detail {

template <class T, class Format, DataType kTo>
struct DecoderOf : TableDecoder<T, Format, kTo> {};
template <class T, class Format, DataType kTo>
  requires(SizeOf(kTo) == 2) && requires { typename Format::template Decoder<T, kTo>; }
struct DecoderOf<T, Format, kTo> : Format::template Decoder<T, kTo> {};

template <class T, class Element, DataType kTo, class Base = DecoderOf<T, WeightFormatOf<Element>, kTo>>
struct FourBitDecoder : Base {
  // Decodes a whole run, whose one column has one zero point.
  template <int kWords>
  QUILT_DEVICE static auto Run(const Vector<std::uint32_t, kWords>& packed, std::uint32_t addends) {
    constexpr int kEach = 2 * SizeOf(kTo);
    Vector<std::uint32_t, kEach * kWords> wide;
    QUILT_UNROLL
    for (int i = 0; i < kEach * kWords; ++i) wide[i] = Base::Word(packed[i / kEach], 0, i % kEach, addends);
    return wide;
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
        fragment[word] =
            this->Pairs(T::PickBytes(chunk[2 * deep], chunk[2 * deep + 1], lane % 4 * 0x11 + 0x40))[source.run];
      } else {
        fragment[word] = Base::Word(chunk[first], chunk[first + kRunWords - 1], lane % 4, addends[source.row / 8]);
      }
    }
    return fragment;
  }
};

}  // namespace quilt::detail
