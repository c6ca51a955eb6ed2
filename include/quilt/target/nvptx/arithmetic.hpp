// These are the conversions, packed arithmetic and byte permutes on NVIDIA GPUs.
#pragma once

#include "quilt/target/defaults.hpp"

#if defined(__CUDACC__)

namespace quilt::detail {

struct PtxArithmetic : DeviceDefaults {
  template <class Half>
  QUILT_DEVICE static std::uint32_t Narrow(float low, float high) {
    std::uint32_t pair = 0;
    if constexpr (std::is_same_v<Half, Fp16>) asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    if constexpr (std::is_same_v<Half, Bf16>) asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
  }
  template <class Byte>
  QUILT_DEVICE static std::uint32_t NarrowToBytes(float low, float high) {
    std::uint16_t pair = 0;
    if constexpr (std::is_same_v<Byte, Fp8Ocp>)
      asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
    if constexpr (std::is_same_v<Byte, Bf8Ocp>)
      asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
    return pair;
  }

  // Widens four OCP 8-bit floats to fp16.
  template <class Byte>
  QUILT_DEVICE static Packed<8> WidenBytes(std::uint32_t bytes) {
    Packed<8> pairs;
#define QUILT_WIDEN(type)                                                                                              \
  asm("{.reg .b16 low, high; mov.b32 {low, high}, %2; cvt.rn.f16x2." type " %0, low; cvt.rn.f16x2." type " %1, high;}" \
      : "=r"(pairs[0]), "=r"(pairs[1])                                                                                 \
      : "r"(bytes))
    if constexpr (std::is_same_v<Byte, Fp8Ocp>) QUILT_WIDEN("e4m3x2");
    if constexpr (std::is_same_v<Byte, Bf8Ocp>) QUILT_WIDEN("e5m2x2");
#undef QUILT_WIDEN
    return pairs;
  }

  // Keeps the compiler from rewriting arithmetic around this value into more instructions.
  QUILT_DEVICE static std::uint32_t AsItIs(std::uint32_t value) {
    asm("" : "+r"(value));
    return value;
  }

  QUILT_DEVICE static float Exp2(float value) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(value));
    return value;
  }
  QUILT_DEVICE static float Reciprocal(float value) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(value));
    return value;
  }
  QUILT_DEVICE static float LargerSize(float a, float b) { return fmaxf(fabsf(a), fabsf(b)); }

  template <class Half>
  QUILT_DEVICE static std::uint32_t MultiplyAddHalves(std::uint32_t pair, std::uint32_t factors,
                                                      std::uint32_t addends) {
    if constexpr (std::is_same_v<Half, Fp16>)
      asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(pair) : "r"(factors), "r"(addends));
    if constexpr (std::is_same_v<Half, Bf16>)
      asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(pair) : "r"(factors), "r"(addends));
    return pair;
  }
  // In this form it costs nothing, because packed arithmetic can take either half of an operand for both.
  QUILT_DEVICE static std::uint32_t RepeatHighHalf(std::uint32_t pair) {
    asm("{.reg .b16 low, high; mov.b32 {low, high}, %0; mov.b32 %0, {high, high};}" : "+r"(pair));
    return pair;
  }
  QUILT_DEVICE static float Widen(Fp16 value) {
    float wide = 0;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
    return wide;
  }
  // Computes (bits & kMask) | others in one instruction, which the compiler would not use for two constants.
  template <std::uint32_t kMask>
  QUILT_DEVICE static std::uint32_t MaskInto(std::uint32_t bits, std::uint32_t others) {
    asm("lop3.b32 %0, %0, %1, %2, 0xEA;" : "+r"(bits) : "n"(kMask), "r"(others));
    return bits;
  }
  QUILT_DEVICE static std::uint32_t PickBytes(std::uint32_t low, std::uint32_t high, std::uint32_t picks) {
    asm("prmt.b32 %0, %0, %1, %2;" : "+r"(low) : "r"(high), "r"(picks));
    return low;
  }
  // The bytes must be below 128. A pick from 8 up then gives zero.
  QUILT_DEVICE static std::uint32_t PickOrZero(std::uint32_t low, std::uint32_t high, std::uint32_t picks) {
    return PickBytes(low, high, picks);
  }

  template <int k0, int k1, int k2, int k3>
  QUILT_DEVICE static std::uint32_t PermuteBytes(std::uint32_t low, std::uint32_t high) {
    return __byte_perm(low, high, k0 | k1 << 4 | k2 << 8 | k3 << 12);
  }
};

}  // namespace quilt::detail

#endif
