// Int4 weights, as GPTQ and AWQ make them, have a float scale and an optional zero point for each block of a column.
#pragma once

#include "quilt/problem/tile_lines.hpp"
#include "quilt/quant/weight_format.hpp"

namespace quilt {
namespace detail {

// A code goes into the mantissa of a large number, and an addend takes that number away together with the zero point.
// The odd code stays where it is, and so counts 16 times. In bf16 it then reaches the exponent, so it goes into a
// subnormal instead, which the largest factor brings up to a quarter of its value.
template <class T, DataType kTo>
struct Int4Decoder {
  using Wide = ElementOf<kTo>;
  static constexpr bool kFp16 = kTo == DataType::kFp16;
  static constexpr bool kSubnormal = !kFp16 && T::kHasBf16Fma;
  static constexpr int kDivisor = kSubnormal ? 4 : 1;
  static constexpr std::uint32_t kPlainAddends = kFp16        ? PairOf<Wide>(-1032, -72)
                                                 : kSubnormal ? PairOf<Wide>(-34, -2)
                                                              : PairOf<Wide>(-136, -136);
  static constexpr std::uint32_t kAddendStep = kFp16 ? 0x00100001 : 0x00010001;

  // `steps` is the zero point times kAddendStep.
  QUILT_DEVICE static std::uint32_t Addends(std::uint32_t steps) {
    if constexpr (!kSubnormal) return kPlainAddends + steps;
    constexpr Array<std::uint32_t, 3> kPairs = {PairOf<Wide>(-34, -34), PairOf<Wide>(1, 1), PairOf<Wide>(0, 32)};
    return T::template MultiplyAddHalves<Wide>(kPairs[0] + steps, kPairs[1], kPairs[2]);
  }

  QUILT_DEVICE static std::uint32_t Word(std::uint32_t low, std::uint32_t /*high*/, unsigned index,
                                         std::uint32_t addends) {
    if constexpr (!kFp16 && !kSubnormal) return ByFloats(low, index, addends);
    constexpr std::uint32_t kFactors = kFp16 ? PairOf<Wide>(1, 1.0F / 16) : PairOf<Wide>(0.25F, 0x1p127F);
    const std::uint32_t twice = T::PickBytes(low, 0, index * 0x101 + 0x4040);
    return T::template MultiplyAddHalves<Wide>(T::template MaskInto<0x00F0000F>(twice, kFp16 ? 0x64006400 : 0x4300),
                                               kFactors, addends);
  }

  // This decodes a whole word in fewer instructions, as the pairs of codes (0, 4), (1, 5), (2, 6) and (3, 7).
  static constexpr bool kInterleaves = kFp16 || kSubnormal;
  QUILT_DEVICE static Chunk Interleaved(std::uint32_t codes, std::uint32_t addends) {
    constexpr std::uint32_t kEven = kFp16 ? PairOf<Wide>(1, 1) : PairOf<Wide>(0.25F, 0.25F);
    constexpr std::uint32_t kOdd = kFp16 ? PairOf<Wide>(1.0F / 16, 1.0F / 16) : PairOf<Wide>(0x1p127F, 0x1p127F);
    Chunk pairs;
    QUILT_UNROLL
    for (int i = 0; i < 4; i += 2, codes >>= 8) {
      pairs[i] =
          T::template MultiplyAddHalves<Wide>(T::template MaskInto<0x000F000F>(codes, kFp16 ? 0x64006400 : 0x43004300),
                                              kEven, T::template PermuteBytes<0, 1, 0, 1>(addends, 0));
      pairs[i + 1] = T::template MultiplyAddHalves<Wide>(
          T::template MaskInto<0x00F000F0>(codes, kFp16 ? 0x64006400 : 0), kOdd, T::RepeatHighHalf(addends));
    }
    return pairs;
  }

 private:
  // Each code goes into a float's mantissa instead, and the exact difference has a bf16 for its upper half.
  QUILT_DEVICE static std::uint32_t ByFloats(std::uint32_t codes, unsigned index, std::uint32_t addends) {
    QUILT_ORDERED_MATH
    const auto value = [&](std::uint32_t nibbles) QUILT_LAMBDA {
      const auto large = std::bit_cast<float>(T::PickBytes(nibbles & 0x0F0F0F0F, 0x43, index * 0x100 + 0x4055));
      return std::bit_cast<std::uint32_t>(large + std::bit_cast<float>(addends << 16));
    };
    return T::template PermuteBytes<2, 3, 6, 7>(value(codes), value(codes >> 4));
  }
};

// Scales have at most kHalves times 16 bits. Every kind takes the same loads, because a branch would split a main loop.
template <class Problem, int kHalves>
class Int4ScaleView {
  using T = typename Problem::Target;
  using Decoder = Int4Decoder<T, Problem::kAType>;

 public:
  static constexpr int kLoads = kHalves + 1;

  // Each has a register, because packing them would wait for the loads.
  struct Scale {
    Array<std::uint32_t, kHalves> halves;  // a scale of 16 bits fills them all
    int zero_point;
  };
  struct Place {
    const std::uint16_t* scales;
    const std::int8_t* zero_points;
  };

  // With no zero points, bytes of the scales are read in their place and count for nothing.
  QUILT_DEVICE Int4ScaleView(const Group& group, const Work& work)
      : columns_(group, work),
        shift_(static_cast<int>(std::bit_cast<std::uint32_t>(static_cast<float>(group.block_BQ.k)) >> 23) - 127),
        type_(group.block_BQ.type),
        addend_step_(group.bz_ptr != nullptr ? Decoder::kAddendStep : 0) {
    const bool along_k = ScalesRunAlongK(group.block_BQ, group.layout_BQ, kBq);
    column_stride_ = along_k ? static_cast<std::uint32_t>(group.stride_BQ) : 1;
    k_stride_ = along_k ? 1 : static_cast<std::uint32_t>(group.stride_BQ);
    corner_ = Advance({static_cast<const std::uint16_t*>(group.bq_ptr),
                       static_cast<const std::int8_t*>(group.bz_ptr != nullptr ? group.bz_ptr : group.bq_ptr)},
                      columns_.base, column_stride_);
  }

  QUILT_DEVICE Place At(int k) const { return Advance(corner_, k >> shift_, k_stride_); }

  QUILT_DEVICE Scale Load(const Place& at, int column) const {
    const Place place = Advance(at, columns_(column), column_stride_);
    Scale scale{{T::LoadGlobal(place.scales)}, T::LoadGlobal(place.zero_points)};
    if constexpr (kHalves == 2) scale.halves[1] = T::LoadGlobal(place.scales + (IsFloat32() ? 1 : 0));
    return scale;
  }

  // Eight columns can be loaded at a time, if the scales have 16 bits and lie as the packers leave them.
  struct Eight {
    Chunk scales;
    Packed<8> zero_points;

    constexpr Scale operator[](int i) const {
      return {{scales[i / 2] >> i % 2 * 16}, static_cast<std::int8_t>(zero_points[i / 4] >> i % 4 * 8)};
    }
  };
  QUILT_DEVICE bool HasEights() const {
    const auto addresses =
        reinterpret_cast<std::uintptr_t>(corner_.scales) / 2 | reinterpret_cast<std::uintptr_t>(corner_.zero_points);
    return column_stride_ == 1 && (addresses | k_stride_) % 8 == 0 && columns_.ComeInRunsOf(8);
  }
  QUILT_DEVICE Eight LoadEight(const Place& at, int column) const {
    const int first = columns_(column, 8);
    return {T::LoadGlobal(reinterpret_cast<const Chunk*>(at.scales + first)),
            T::LoadGlobal(reinterpret_cast<const Packed<8>*>(at.zero_points + first))};
  }

  QUILT_DEVICE float Value(const Scale& scale) const {
    const auto value = std::bit_cast<float>(scale.halves[kHalves - 1] << 16 | (IsFloat32() ? scale.halves[0] : 0));
    return type_ == DataType::kFp16 ? T::Widen(std::bit_cast<Fp16>(static_cast<std::uint16_t>(scale.halves[0])))
                                    : value;
  }
  QUILT_DEVICE std::uint32_t Addends(const Scale& scale) const {
    return Decoder::Addends(scale.zero_point * addend_step_);
  }

 private:
  QUILT_DEVICE bool IsFloat32() const { return kHalves == 2 && type_ == DataType::kFloat32; }
  QUILT_DEVICE Place Advance(const Place& from, std::uint32_t count, std::uint32_t stride) const {
    const std::uint32_t bytes = stride * (IsFloat32() ? 4 : 2);
    return {reinterpret_cast<const std::uint16_t*>(reinterpret_cast<const std::byte*>(from.scales) +
                                                   std::uint64_t{count} * bytes),
            from.zero_points + std::uint64_t{count} * stride};
  }

  TileLines<Problem, false> columns_;
  int shift_;  // the block's logarithm
  DataType type_;
  std::uint32_t addend_step_;
  std::uint32_t column_stride_;
  std::uint32_t k_stride_;
  Place corner_{};
};

}  // namespace detail

struct Int4Weights {
  static constexpr DataType kStorage = DataType::kInt4;
  static constexpr ScaleBlock kScales = {1, 128, DataType::kFp16};
  static constexpr float Value(unsigned code) { return detail::DecodeNibble(kStorage, code); }
  template <class T, DataType kTo>
  using Decoder = detail::Int4Decoder<T, kTo>;
  // Only the decoder to 16 bits subtracts zero points.
  static constexpr bool HasZeroPoints(DataType a, const ScaleBlock& scales) {
    return SizeOf(a) == 2 && scales.rows == 1 && detail::IsWideFloat(scales.type);
  }
  template <class Problem, int kScaleBytes>
  using ScaleView = detail::Int4ScaleView<Problem, kScaleBytes / 2>;
};

template <>
struct detail::WeightFormatFor<Int4> : std::type_identity<Int4Weights> {};

}  // namespace quilt
