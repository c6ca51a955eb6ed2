// These simulate conversions, packed arithmetic and byte permutes.
#pragma once

#include <cmath>

#include "quilt/target/defaults.hpp"
#include "quilt/target/sim/fault.hpp"

namespace quilt::detail::sim {

struct Arithmetic : DeviceDefaults {
  template <class Half>
  [[gnu::noinline]] static std::uint32_t Narrow(float low, float high) {
    return std::bit_cast<std::uint32_t>(std::array{Half(low), Half(high)});
  }
  template <class Byte>
  [[gnu::noinline]] static std::uint32_t NarrowToBytes(float low, float high) {
    return std::bit_cast<std::uint16_t>(std::array{Byte(low), Byte(high)});
  }
  template <class Byte>
  [[gnu::noinline]] static Packed<8> WidenBytes(std::uint32_t bytes) {
    const auto value = [&](int i) { return static_cast<float>(std::bit_cast<std::array<Byte, 4>>(bytes)[i]); };
    return {{Narrow<Fp16>(value(0), value(1)), Narrow<Fp16>(value(2), value(3))}};
  }
  static std::uint32_t AsItIs(std::uint32_t value) { return value; }

  static float Exp2(float value) { return std::exp2(value); }
  static float Reciprocal(float value) { return 1 / value; }
  static float LargerSize(float a, float b) { return std::fmax(std::abs(a), std::abs(b)); }
  template <class Half>
  [[gnu::noinline]] static std::uint32_t MultiplyAddHalves(std::uint32_t pair, std::uint32_t factors,
                                                           std::uint32_t addends) {
    const auto result = [&](int i) {
      // A float may be flushed to zero by the compiler's flags, but the instruction keeps bf16's subnormals.
      const auto half = [i](std::uint32_t halves) -> double {
        const Half value = std::bit_cast<std::array<Half, 2>>(halves)[i];
        if (!std::is_same_v<Half, Bf16> || (value.bits & 0x7F80) != 0) return static_cast<float>(value);
        return (value.bits & 0x7F) * ((value.bits & 0x8000) != 0 ? -0x1p-133 : 0x1p-133);
      };
      return static_cast<float>(half(pair) * half(factors) + half(addends));
    };
    return Narrow<Half>(result(0), result(1));
  }
  static std::uint32_t RepeatHighHalf(std::uint32_t pair) { return (pair >> 16) * 0x10001; }
  static float Widen(Fp16 value) { return static_cast<float>(value); }
  template <std::uint32_t kMask>
  static std::uint32_t MaskInto(std::uint32_t bits, std::uint32_t others) {
    return (bits & kMask) | others;
  }
  template <int k0, int k1, int k2, int k3>
  static std::uint32_t PermuteBytes(std::uint32_t low, std::uint32_t high) {
    return PickBytes(low, high, k0 | k1 << 4 | k2 << 8 | k3 << 12);
  }
  [[gnu::noinline]] static std::uint32_t PickBytes(std::uint32_t low, std::uint32_t high, std::uint32_t picks,
                                                   Place place = Place::current()) {
    if ((picks & 0x8888) != 0) throw Fault("a byte beyond the eight is picked at " + Describe(place));
    const auto bytes = std::bit_cast<std::array<std::uint8_t, 8>>(std::array{low, high});
    return std::bit_cast<std::uint32_t>(
        std::array{bytes[picks & 7], bytes[picks >> 4 & 7], bytes[picks >> 8 & 7], bytes[picks >> 12 & 7]});
  }

  [[gnu::noinline]] static std::uint32_t PickOrZero(std::uint32_t low, std::uint32_t high, std::uint32_t picks,
                                                    Place place = Place::current()) {
    if (((low | high) & 0x80808080) != 0) throw Fault("a byte from 128 up may be picked at " + Describe(place));
    return PickBytes(PickBytes(low, high, picks & 0x7777), 0, (picks >> 1 & 0x4444) | 0x3210);
  }
};

}  // namespace quilt::detail::sim
