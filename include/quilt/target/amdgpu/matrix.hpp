// Issues AMD's matrix instructions.
#pragma once

#if defined(__HIP__)

#include "quilt/target/amdgpu/atoms.hpp"

namespace quilt::detail {

// The compiler's builtins take a Vector as this type.
template <class Value, int kCount>
using Native = Value __attribute__((ext_vector_type(kCount)));

#if __clang_major__ >= 17
using NativeBf16 = __bf16;
#else
using NativeBf16 = std::int16_t;  // never used: these compilers do not know gfx950
#endif

struct AmdMatrixUnit {
  using enum DataType;

  template <DataType kType, class Operand, class Acc>
  QUILT_DEVICE static void Multiply(Cdna2Atom<kType> /*atom*/, const Operand& a, const Operand& b, Acc& acc) {
    if constexpr (kType == kInt8) Keep(__builtin_amdgcn_mfma_i32_16x16x16i8(a[0], b[0], Of(acc), 0, 0, 0), acc);
    if constexpr (kType != kInt8) Multiply(Cdna3Atom<kType>{}, a, b, acc);
  }

  // Each chip reads its own flavour of 8-bit floats.
  template <DataType kType, class Operand, class Acc>
  QUILT_DEVICE static void Multiply(Cdna3Atom<kType> /*atom*/, const Operand& a, const Operand& b, Acc& acc) {
    using Bits = std::conditional_t<SizeOf(kType) == 1, std::int64_t, decltype(As<Lane<kType>>(a))>;
    const auto x = std::bit_cast<Bits>(a), y = std::bit_cast<Bits>(b);
    constexpr bool kE4m3 = kType == kFp8Fnuz || kType == kFp8Ocp;
    if constexpr (kType == kFp16) Keep(__builtin_amdgcn_mfma_f32_16x16x16f16(x, y, Of(acc), 0, 0, 0), acc);
    if constexpr (kType == kBf16) Keep(__builtin_amdgcn_mfma_f32_16x16x16bf16_1k(x, y, Of(acc), 0, 0, 0), acc);
    if constexpr (kE4m3) Keep(__builtin_amdgcn_mfma_f32_16x16x32_fp8_fp8(x, y, Of(acc), 0, 0, 0), acc);
    if constexpr (IsFloat8(kType) && !kE4m3)
      Keep(__builtin_amdgcn_mfma_f32_16x16x32_bf8_bf8(x, y, Of(acc), 0, 0, 0), acc);
    if constexpr (kType == kInt8) Keep(__builtin_amdgcn_mfma_i32_16x16x32_i8(x, y, Of(acc), 0, 0, 0), acc);
  }

  // Scales that are the constant 0 ask for the form of the 8-bit instruction that has none.
  template <DataType kType, class Operand, class Acc>
  QUILT_DEVICE static void Multiply(Cdna4Atom<kType> /*atom*/, const Operand& a, const Operand& b, Acc& acc) {
    const auto x = As<Lane<kType, NativeBf16>>(a), y = As<Lane<kType, NativeBf16>>(b);
    if constexpr (kType == kFp16) Keep(__builtin_amdgcn_mfma_f32_16x16x32_f16(x, y, Of(acc), 0, 0, 0), acc);
    if constexpr (kType == kBf16) Keep(__builtin_amdgcn_mfma_f32_16x16x32_bf16(x, y, Of(acc), 0, 0, 0), acc);
    if constexpr (kType == kInt8) Keep(__builtin_amdgcn_mfma_i32_16x16x64_i8(x, y, Of(acc), 0, 0, 0), acc);
    if constexpr (IsFloat8(kType)) MultiplyScaled<kType, kType, 0, 0>(a, 0, b, 0, acc);
  }

  // Lane l gives, in the named byte of its scale, the E8m0 for row l % 16 and the 32 elements from 32 (l / 16).
  // An Fp4 operand has just those elements, in the first half of its registers.
  template <DataType kFirst, DataType kSecond, int kFirstByte, int kSecondByte, class Operand, class Acc>
    requires(sizeof(Operand) == 32)
  QUILT_DEVICE static void MultiplyScaled(const Operand& a, int a_scale, const Operand& b, int b_scale, Acc& acc) {
    Keep(__builtin_amdgcn_mfma_scale_f32_16x16x128_f8f6f4(As<int>(a), As<int>(b), Of(acc), kFormat<kFirst>,
                                                          kFormat<kSecond>, kFirstByte, a_scale, kSecondByte, b_scale),
         acc);
  }

  template <DataType kType, class Operand, class Acc>
  QUILT_DEVICE static void Multiply(Rdna3Atom<kType> /*atom*/, const Operand& a, const Operand& b, Acc& acc) {
    const auto x = As<Lane<kType>>(a), y = As<Lane<kType>>(b);
    if constexpr (kType == kFp16) Keep(__builtin_amdgcn_wmma_f32_16x16x16_f16_w32(x, y, Of(acc)), acc);
    if constexpr (kType == kBf16) Keep(__builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(x, y, Of(acc)), acc);
    if constexpr (kType == kInt8)
      Keep(__builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(true, x, true, y, Of(acc), false), acc);
  }

  template <DataType kType, class Operand, class Acc>
  QUILT_DEVICE static void Multiply(Rdna4Atom<kType> /*atom*/, const Operand& a, const Operand& b, Acc& acc) {
    const auto x = As<Lane<kType>>(a), y = As<Lane<kType>>(b);
    if constexpr (kType == kFp16) Keep(__builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(x, y, Of(acc)), acc);
    if constexpr (kType == kBf16) Keep(__builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(x, y, Of(acc)), acc);
    if constexpr (kType == kFp8Ocp) Keep(__builtin_amdgcn_wmma_f32_16x16x16_fp8_fp8_w32_gfx12(x, y, Of(acc)), acc);
    if constexpr (kType == kBf8Ocp) Keep(__builtin_amdgcn_wmma_f32_16x16x16_bf8_bf8_w32_gfx12(x, y, Of(acc)), acc);
    if constexpr (kType == kInt8)
      Keep(__builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12(true, x, true, y, Of(acc), false), acc);
  }

  template <DataType kType, int kDepth, class Operand, class Acc>
  QUILT_DEVICE static void Multiply(Gfx125Atom<kType, kDepth> /*atom*/, const Operand& a, const Operand& b, Acc& acc) {
    const auto x = As<Lane<kType, NativeBf16>>(a), y = As<Lane<kType, NativeBf16>>(b);
    constexpr bool kReuse = false;  // a hint that the next instruction has the same operand
    if constexpr (sizeof(a) == 16) {
      Multiply(Gfx125Atom<kType, 2 * kDepth>{}, Array<Operand, 2>{a, {}}, Array<Operand, 2>{b, {}}, acc);
    } else if constexpr (kType == kFp16) {
      Keep(__builtin_amdgcn_wmma_f32_16x16x32_f16(false, x, false, y, 0, Of(acc), kReuse, kReuse), acc);
    } else if constexpr (kType == kBf16) {
      Keep(__builtin_amdgcn_wmma_f32_16x16x32_bf16(false, x, false, y, 0, Of(acc), kReuse, kReuse), acc);
    } else if constexpr (kType == kInt8) {
      Keep(__builtin_amdgcn_wmma_i32_16x16x64_iu8(true, x, true, y, Of(acc), kReuse, kReuse), acc);
    } else if constexpr (kDepth == 64) {
      if constexpr (kType == kFp8Ocp)
        Keep(__builtin_amdgcn_wmma_f32_16x16x64_fp8_fp8(x, y, 0, Of(acc), kReuse, kReuse), acc);
      if constexpr (kType == kBf8Ocp)
        Keep(__builtin_amdgcn_wmma_f32_16x16x64_bf8_bf8(x, y, 0, Of(acc), kReuse, kReuse), acc);
    } else {
      if constexpr (kType == kFp8Ocp)
        Keep(__builtin_amdgcn_wmma_f32_16x16x128_fp8_fp8(x, y, 0, Of(acc), kReuse, kReuse), acc);
      if constexpr (kType == kBf8Ocp)
        Keep(__builtin_amdgcn_wmma_f32_16x16x128_bf8_bf8(x, y, 0, Of(acc), kReuse, kReuse), acc);
    }
  }

  // Here a pick names the 16 lanes that have the scales of the 16 rows, each with a byte for every 32 elements.
  template <DataType kFirst, DataType kSecond, int kFirstPick, int kSecondPick, class Operand, class Acc>
    requires(sizeof(Operand) == 64)
  QUILT_DEVICE static void MultiplyScaled(const Operand& a, int a_scale, const Operand& b, int b_scale, Acc& acc) {
    constexpr int kScalesAreE8m0 = 0;
    Keep(__builtin_amdgcn_wmma_scale_f32_16x16x128_f8f6f4(kFormat<kFirst>, As<int>(a), kFormat<kSecond>, As<int>(b), 0,
                                                          Of(acc), kFirstPick, kScalesAreE8m0, a_scale, kSecondPick,
                                                          kScalesAreE8m0, b_scale, false, false),
         acc);
  }

  // `kept` holds the two nonzero values of every four in the first operand, and `positions` two bits for each.
  template <DataType kType, class Acc>
  QUILT_DEVICE static void MultiplySparse(Cdna3Atom<kType> /*atom*/, const Packed<8>& kept, std::uint32_t positions,
                                          const Chunk& b, Acc& acc) {
    const auto x = As<Lane<kType>>(kept);
    const auto y = As<Lane<kType>>(b);
    if constexpr (kType == kFp16) Keep(__builtin_amdgcn_smfmac_f32_16x16x32_f16(x, y, Of(acc), positions, 0, 0), acc);
    if constexpr (kType == kBf16) Keep(__builtin_amdgcn_smfmac_f32_16x16x32_bf16(x, y, Of(acc), positions, 0, 0), acc);
  }

 private:
  // The builtins take their operands as vectors of this.
  template <DataType kType, class Bf16Lane = std::int16_t>
  using Lane = std::conditional_t<kType == kFp16, _Float16, std::conditional_t<kType == kBf16, Bf16Lane, int>>;
  template <DataType kType>
  static constexpr int kFormat = kType == DataType::kFp4 ? 4 : static_cast<int>(kType == DataType::kBf8Ocp);

  template <class Value, class From>
  QUILT_DEVICE static Native<Value, sizeof(From) / sizeof(Value)> As(const From& from) {
    return std::bit_cast<Native<Value, sizeof(From) / sizeof(Value)>>(from);
  }
  template <class Acc>
  QUILT_DEVICE static Native<typename Acc::value_type, sizeof(Acc) / 4> Of(const Acc& acc) {
    return As<typename Acc::value_type>(acc);
  }
  template <class Result, class Acc>
  QUILT_DEVICE static void Keep(const Result& result, Acc& acc) {
    acc = std::bit_cast<Acc>(result);
  }
};

}  // namespace quilt::detail

#endif
