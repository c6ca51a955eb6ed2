// These are the conversions, packed arithmetic and byte permutes on AMD GPUs.
#pragma once

#include "quilt/target/amdgpu/matrix.hpp"
#include "quilt/target/defaults.hpp"

#if defined(__HIP__)

namespace quilt::detail {

struct AmdArithmetic : DeviceDefaults {
  // Rounds two floats to a 16-bit type and packs them.
  template <class Half>
  QUILT_DEVICE static std::uint32_t Narrow(float low, float high) {
    if constexpr (std::is_same_v<Half, Fp16>) {
      return std::bit_cast<std::uint32_t>(Native<_Float16, 2>{static_cast<_Float16>(low), static_cast<_Float16>(high)});
    } else {
      const auto round = [](float value) {
        const auto bits = std::bit_cast<std::uint32_t>(value);
        return (bits & 0x7FFFFFFF) > 0x7F800000 ? 0x7FC00000U : bits + 0x7FFF + (bits >> 16 & 1);
      };
      return PermuteBytes<2, 3, 6, 7>(round(low), round(high));
    }
  }
  // This does the same for the chip's own 8-bit floats. The values must round into their range. Float is a parameter so
  // that older compilers never look these builtins up.
  template <class Byte, class Float>
  QUILT_DEVICE static std::uint32_t NarrowToBytes(Float low, Float high) {
    if constexpr (FormatOf(kDataTypeOf<Byte>).mantissa_bits == 3) {
      return __builtin_amdgcn_cvt_pk_fp8_f32(low, high, 0, false);
    } else {
      return __builtin_amdgcn_cvt_pk_bf8_f32(low, high, 0, false);
    }
  }

  QUILT_DEVICE static float MultiplyAdd(float a, float b, float c) { return __builtin_fmaf(a, b, c); }

  // These two are within about a unit in the last place, and give zero for a subnormal result.
  QUILT_DEVICE static float Exp2(float value) {
#if __has_builtin(__builtin_amdgcn_exp2f)  // the generic one changes with -ffast-math since clang 17
    return __builtin_amdgcn_exp2f(value);
#else
    return __builtin_exp2f(value);
#endif
  }
  QUILT_DEVICE static float Reciprocal(float value) { return __builtin_amdgcn_rcpf(value); }
  // Returns the larger magnitude, not counting NaN.
  QUILT_DEVICE static float LargerSize(float a, float b) {
    return __builtin_fmaxf(__builtin_fabsf(a), __builtin_fabsf(b));
  }

  // Returns pair * factors + addends, in a 16-bit type that must hold the results exactly.
  template <class Half>
  QUILT_DEVICE static std::uint32_t MultiplyAddHalves(std::uint32_t pair, std::uint32_t factors,
                                                      std::uint32_t addends) {
    QUILT_ORDERED_MATH
    if constexpr (std::is_same_v<Half, Fp16>) {
      using Pair = Native<_Float16, 2>;
      return std::bit_cast<std::uint32_t>(std::bit_cast<Pair>(pair) * std::bit_cast<Pair>(factors) +
                                          std::bit_cast<Pair>(addends));
    } else {
      const auto widen = [](std::uint32_t halves) {
        return std::bit_cast<Native<float, 2>>(
            Native<std::uint32_t, 2>{PermuteBytes<4, 4, 0, 1>(halves, 0), halves & 0xFFFF0000});
      };
      const auto results = std::bit_cast<Packed<8>>(widen(pair) * widen(factors) + widen(addends));
      return PermuteBytes<2, 3, 6, 7>(results[0], results[1]);
    }
  }
  // Decodes the two Fp4 values in one byte of a word, times the E8m0 in `scale`'s exponent. `byte` must be a constant.
  // Word is a parameter so that compilers from before gfx950 never look these builtins up.
  template <class Half, int kByte = 0, class Word>
  QUILT_DEVICE static std::uint32_t WidenFp4(Word word, int byte, float scale) {
    if constexpr (kByte < 3) {
      if (byte != kByte) return WidenFp4<Half, kByte + 1>(word, byte, scale);
    }
    if constexpr (std::is_same_v<Half, Fp16>) {
      return std::bit_cast<std::uint32_t>(__builtin_amdgcn_cvt_scalef32_pk_f16_fp4(word, scale, kByte));
    } else {
      return std::bit_cast<std::uint32_t>(__builtin_amdgcn_cvt_scalef32_pk_bf16_fp4(word, scale, kByte));
    }
  }
  QUILT_DEVICE static std::uint32_t RepeatHighHalf(std::uint32_t pair) { return PermuteBytes<2, 3, 2, 3>(pair, 0); }

  QUILT_DEVICE static float Widen(Fp16 value) { return std::bit_cast<_Float16>(value); }
  template <std::uint32_t kMask>
  QUILT_DEVICE static std::uint32_t MaskInto(std::uint32_t bits, std::uint32_t others) {
    asm("" : "+v"(others));  // one instruction does both, but takes only one constant
    return (bits & kMask) | others;
  }
  // Picks four of eight bytes; 0 to 3 are those of `low`.
  template <int k0, int k1, int k2, int k3>
  QUILT_DEVICE static std::uint32_t PermuteBytes(std::uint32_t low, std::uint32_t high) {
    return __builtin_amdgcn_perm(high, low, k0 | k1 << 8 | k2 << 16 | k3 << 24);
  }
  // Picks them by the four bytes of `picks`, each below 8.
  QUILT_DEVICE static std::uint32_t PickByBytes(std::uint32_t low, std::uint32_t high, std::uint32_t picks) {
    return __builtin_amdgcn_perm(high, low, picks);
  }
  // Picks them by the four lowest nibbles of `picks`, each below 8.
  QUILT_DEVICE static std::uint32_t PickBytes(std::uint32_t low, std::uint32_t high, std::uint32_t picks) {
    const std::uint32_t pairs = (picks & 0xFF) | (picks & 0xFF00) << 8;
    return __builtin_amdgcn_perm(high, low, (pairs | pairs << 4) & 0x07070707);
  }
};

}  // namespace quilt::detail

#endif
