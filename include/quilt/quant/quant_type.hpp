// QuantType says which elements of A and of B share a scale.
#pragma once

#include "quilt/core/core.hpp"

namespace quilt {

// An operand has one scale for every `rows` rows of A (or columns of B) and every `k` elements along K.
struct ScaleBlock {
  static constexpr int kWhole = kMaxExtent;

  int rows = 0;  // 0 if the operand has no scales
  int k = 0;
  DataType type = DataType::kFloat32;

  constexpr bool Exists() const { return rows != 0; }
  constexpr bool VariesAlongK() const { return Exists() && k != kWhole; }
  friend constexpr bool operator==(const ScaleBlock&, const ScaleBlock&) = default;
};

// C[m, n] = sum over k of (A[m, k] * its scale) * (B[k, n] * its scale). The familiar modes have names; others are
// written out, as in QuantType{.a = {1, 32}, .b = {1, 32, DataType::kFp8Ocp}}.
struct QuantType {
  ScaleBlock a{};
  ScaleBlock b{};

  // NOLINTBEGIN(readability-identifier-naming): these are CK Tile's names
  static const QuantType NoQuant;
  static const QuantType TensorQuant;     // one scale for A and one for B
  static const QuantType RowColQuant;     // one for each row of A and each column of B
  static const QuantType AQuantGrouped;   // 1 x 128 blocks of A
  static const QuantType BQuantGrouped;   // 128 x 1 blocks of B
  static const QuantType ABQuantGrouped;  // 1 x 128 blocks of A and 128 x 128 blocks of B, as in DeepSeek-V3
  static const QuantType BQuantMx;        // an E8m0 for each 32 x 1 block of B, as in MXFP4 weights
  static const QuantType ABQuantMx;       // the same for both operands
  static const QuantType BQuantNv;        // an OCP e4m3 for each 16 x 1 block of B, for Nvfp4Weights
  // NOLINTEND(readability-identifier-naming)

  friend constexpr bool operator==(const QuantType&, const QuantType&) = default;
};

inline constexpr QuantType QuantType::NoQuant{};
inline constexpr QuantType QuantType::TensorQuant{{ScaleBlock::kWhole, ScaleBlock::kWhole},
                                                  {ScaleBlock::kWhole, ScaleBlock::kWhole}};
inline constexpr QuantType QuantType::RowColQuant{{1, ScaleBlock::kWhole}, {1, ScaleBlock::kWhole}};
inline constexpr QuantType QuantType::AQuantGrouped{{1, 128}, {}};
inline constexpr QuantType QuantType::BQuantGrouped{{}, {1, 128}};
inline constexpr QuantType QuantType::ABQuantGrouped{{1, 128}, {128, 128}};
inline constexpr QuantType QuantType::BQuantMx{{}, {1, 32, DataType::kE8m0}};
inline constexpr QuantType QuantType::BQuantNv{{}, {1, 16, DataType::kFp8Ocp}};
inline constexpr QuantType QuantType::ABQuantMx{{1, 32, DataType::kE8m0}, {1, 32, DataType::kE8m0}};

constexpr std::string_view NameOf(const QuantType& quant) {
  if (quant == QuantType::NoQuant) return "none";
  if (quant == QuantType::TensorQuant) return "tensor";
  if (quant == QuantType::RowColQuant) return "rowcol";
  if (quant == QuantType::AQuantGrouped) return "aquant";
  if (quant == QuantType::BQuantGrouped) return "bquant";
  if (quant == QuantType::BQuantMx) return "bmx";
  if (quant == QuantType::BQuantNv) return "bnv";
  if (quant == QuantType::ABQuantMx) return "abmx";
  return quant == QuantType::ABQuantGrouped ? "abquant" : "custom";
}

// Rows that a kernel quantizes into this have an 8-bit float or Fp4, and an E8m0 for each kBlock elements.
template <class Element, int kBlock = 32>
struct Mx {
  static_assert((detail::IsFloat8(kDataTypeOf<Element>) || std::is_same_v<Element, Fp4>) &&
                    (kBlock == 32 || kBlock == 64 || kBlock == 128),
                "Mx takes an 8-bit float or Fp4, in blocks of 32, 64 or 128");
};

namespace detail {

// Rows that a kernel quantizes into a plain 8-bit float or int8 have a float32 scale for this many elements.
inline constexpr int kQuantizedBlock = 128;

template <class Stored>
struct StoredAs {
  using Element = Stored;
  using Scale = float;
  static constexpr ScaleBlock kScales =
      BitsOf(kDataTypeOf<Stored>) == 8 ? ScaleBlock{1, kQuantizedBlock} : ScaleBlock{};
};
template <class Narrow, int kBlock>
struct StoredAs<Mx<Narrow, kBlock>> {
  static_assert(sizeof(Mx<Narrow, kBlock>) != 0);  // this applies its rule
  using Element = Narrow;
  using Scale = E8m0;
  static constexpr ScaleBlock kScales = {1, kBlock, DataType::kE8m0};
};

}  // namespace detail

}  // namespace quilt
