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
  template <DataType kType, class Operand, class Acc>
  QUILT_DEVICE static void Multiply(Cdna2Atom<kType> /*atom*/, const Operand& a, const Operand& b, Acc& acc) {
    if constexpr (kType == DataType::kInt8) {
      Keep(__builtin_amdgcn_mfma_i32_16x16x16i8(a[0], b[0], Of(acc), 0, 0, 0), acc);
    } else {
      Multiply(Cdna3Atom<kType>{}, a, b, acc);
    }
  }

  template <DataType kType, class Operand, class Acc>
  QUILT_DEVICE static void Multiply(Cdna3Atom<kType> /*atom*/, const Operand& a, const Operand& b, Acc& acc) {
    if constexpr (kType == DataType::kFp16) {
      Keep(__builtin_amdgcn_mfma_f32_16x16x16f16(As<_Float16>(a), As<_Float16>(b), Of(acc), 0, 0, 0), acc);
    } else if constexpr (kType == DataType::kBf16) {
      Keep(__builtin_amdgcn_mfma_f32_16x16x16bf16_1k(As<std::int16_t>(a), As<std::int16_t>(b), Of(acc), 0, 0, 0), acc);
    } else {
      const auto x = std::bit_cast<std::int64_t>(a);
      const auto y = std::bit_cast<std::int64_t>(b);
      if constexpr (kType == DataType::kFp8Fnuz || kType == DataType::kFp8Ocp) {  // each chip reads its own flavour
        Keep(__builtin_amdgcn_mfma_f32_16x16x32_fp8_fp8(x, y, Of(acc), 0, 0, 0), acc);
      } else if constexpr (IsFloat8(kType)) {
        Keep(__builtin_amdgcn_mfma_f32_16x16x32_bf8_bf8(x, y, Of(acc), 0, 0, 0), acc);
      } else {
        Keep(__builtin_amdgcn_mfma_i32_16x16x32_i8(x, y, Of(acc), 0, 0, 0), acc);
      }
    }
  }

  template <DataType kType, class Operand, class Acc>
  QUILT_DEVICE static void Multiply(Cdna4Atom<kType> /*atom*/, const Operand& a, const Operand& b, Acc& acc) {
    if constexpr (kType == DataType::kFp16) {
      Keep(__builtin_amdgcn_mfma_f32_16x16x32_f16(As<_Float16>(a), As<_Float16>(b), Of(acc), 0, 0, 0), acc);
    } else if constexpr (kType == DataType::kBf16) {
      Keep(__builtin_amdgcn_mfma_f32_16x16x32_bf16(As<NativeBf16>(a), As<NativeBf16>(b), Of(acc), 0, 0, 0), acc);
    } else if constexpr (kType == DataType::kInt8) {
      Keep(__builtin_amdgcn_mfma_i32_16x16x64_i8(As<int>(a), As<int>(b), Of(acc), 0, 0, 0), acc);
    } else {  // Scales that are the constant 0 ask for the form that has none.
      MultiplyScaled<kType, kType>(a, 0, b, 0, acc);
    }
  }

  // Lane l gives, in the low byte of its scale, the E8m0 for row l % 16 and the 32 elements from 32 (l / 16).
  // An Fp4 operand has just those elements, in the first half of its registers.
  template <DataType kFirst, DataType kSecond, class Operand, class Acc>
  QUILT_DEVICE static void MultiplyScaled(const Operand& a, int a_scale, const Operand& b, int b_scale, Acc& acc) {
    Keep(__builtin_amdgcn_mfma_scale_f32_16x16x128_f8f6f4(As<int>(a), As<int>(b), Of(acc), kFormat<kFirst>,
                                                          kFormat<kSecond>, 0, a_scale, 0, b_scale),
         acc);
  }

  template <DataType kType, class Operand, class Acc>
  QUILT_DEVICE static void Multiply(Rdna3Atom<kType> /*atom*/, const Operand& a, const Operand& b, Acc& acc) {
    if constexpr (kType == DataType::kFp16) {
      Keep(__builtin_amdgcn_wmma_f32_16x16x16_f16_w32(As<_Float16>(a), As<_Float16>(b), Of(acc)), acc);
    } else if constexpr (kType == DataType::kBf16) {
      Keep(__builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(As<std::int16_t>(a), As<std::int16_t>(b), Of(acc)), acc);
    } else {
      Keep(__builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(true, As<int>(a), true, As<int>(b), Of(acc), false), acc);
    }
  }

  template <DataType kType, class Operand, class Acc>
  QUILT_DEVICE static void Multiply(Rdna4Atom<kType> /*atom*/, const Operand& a, const Operand& b, Acc& acc) {
    if constexpr (kType == DataType::kFp16) {
      Keep(__builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(As<_Float16>(a), As<_Float16>(b), Of(acc)), acc);
    } else if constexpr (kType == DataType::kBf16) {
      Keep(__builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(As<std::int16_t>(a), As<std::int16_t>(b), Of(acc)), acc);
    } else if constexpr (kType == DataType::kFp8Ocp) {
      Keep(__builtin_amdgcn_wmma_f32_16x16x16_fp8_fp8_w32_gfx12(As<int>(a), As<int>(b), Of(acc)), acc);
    } else if constexpr (kType == DataType::kBf8Ocp) {
      Keep(__builtin_amdgcn_wmma_f32_16x16x16_bf8_bf8_w32_gfx12(As<int>(a), As<int>(b), Of(acc)), acc);
    } else {
      Keep(__builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12(true, As<int>(a), true, As<int>(b), Of(acc), false), acc);
    }
  }

  // `kept` holds the two nonzero values of every four in the first operand, and `positions` two bits for each.
  template <DataType kType, class Acc>
  QUILT_DEVICE static void MultiplySparse(Cdna3Atom<kType> /*atom*/, const Packed<8>& kept, std::uint32_t positions,
                                          const Chunk& b, Acc& acc) {
    if constexpr (kType == DataType::kFp16) {
      Keep(__builtin_amdgcn_smfmac_f32_16x16x32_f16(As<_Float16>(kept), As<_Float16>(b), Of(acc), positions, 0, 0),
           acc);
    } else {
      Keep(__builtin_amdgcn_smfmac_f32_16x16x32_bf16(As<std::int16_t>(kept), As<std::int16_t>(b), Of(acc), positions, 0,
                                                     0),
           acc);
    }
  }

 private:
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
