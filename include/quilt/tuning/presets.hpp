// The kernels that suit each chip. AMD's follow from its registers, LDS and instruction counts, and were never timed.
#pragma once

#include <algorithm>

#include "quilt/problem/footprint.hpp"
#include "quilt/problem/gemm_problem.hpp"

namespace quilt {

struct Preset {
  std::string_view name;
  std::string_view pipeline;  // its kName
  TileShape shape;
  bool split_k = true;  // it then takes a k_batch, and has a StreamKTilePartitioner for groups that give none
};

namespace detail {

using Presets = std::array<Preset, 8>;  // of which the last ones may be unnamed and unused

// A lane has 512 registers if its wave is alone on a SIMD.
template <class T>
constexpr Presets CdnaPresets(const GemmFormat& format) {
  const int k = 128 / SizeOf(format.a);
  const Preset decode{"decode", "mem", {{16, 128, k}, {1, 4, 1}}};
  if (IsFloat8(format.a) && !T::kHasFp8) {  // LDS holds fp16
    return {{{"prefill", "compv3", {{128, 128, 64}, {2, 2, 1}}, false},
             {"batch", "compv3", {{64, 128, 64}, {2, 2, 1}}},
             decode}};
  }
  if (!T::kCopiesToLds) {
    return {{{"prefill", "compv3", {{256, 128, k}, {2, 2, 1}}, false},
             {"batch", "compv3", {{64, 128, k}, {2, 2, 1}}},
             decode}};
  }
  // 192 rows are the most with which the compiler keeps every sum in its place. The 8-bit instruction is so deep that
  // a wave cannot hide its own reads, so there two take turns.
  if (SizeOf(format.b) == 2 && !format.quant.a.VariesAlongK() && !format.quant.b.VariesAlongK()) {
    return {{{"prefill", "compv4", {{192, 256, k}, {2, 2, 1}}, false},
             {"batch", "compv4", {{64, 128, k}, {2, 2, 1}}},
             decode}};
  }
  return {{{"prefill", "pingpong", {{256, 128, k}, {4, 2, 1}}, false},
           {"batch", "pingpong", {{64, 128, k}, {2, 4, 1}}},
           decode}};
}

// A lane has 256 registers, and twice CDNA's share of each fragment or more.
template <class T>
constexpr Presets RdnaPresets(const GemmFormat& format) {
  const bool decodes = IsFloat8(format.a) && !T::kHasFp8;
  const bool blocks = format.quant.a.VariesAlongK() || format.quant.b.VariesAlongK();
  // Short steps would fetch and apply each scale many times, so with blocks the waves' shares shrink instead.
  const int k = SizeOf(format.a) == 2 || (decodes && !blocks) ? 32 : 64;
  return {{{"prefill", "compv3", {{128, 128, k}, {4, decodes && blocks ? 4 : 2, 1}}, false},
           {"batch", "compv3", {{64, 128, k}, {2, 4, 1}}},
           {"decode", "mem", {{16, 128, decodes ? 64 : 2 * k}, {1, 8, 1}}}}};
}

// Four-bit and MX operands. Waves lie side by side, so that each value of B is decoded once.
template <class T>
constexpr Presets AmdNarrowPresets() {
  if (T::kWaveSize == 32) {
    return {{{"prefill", "compv3", {{64, 128, 64}, {2, T::kHasFp8 ? 4 : 8, 1}}},
             {"decode", "mem", {{16, 128, 128}, {1, 8, 1}}}}};
  }
  return {{{"prefill", "compv3", {{128, 128, T::kHasMx ? 128 : 64}, {1, 4, 1}}},
           {"decode", "mem", {{16, 64, 256}, {1, 2, 2}}}}};
}

// The last takes what the warp-specialised ones refuse. It has more waves for the heavier decoding of FP4.
constexpr Presets HopperFourBitPresets(const GemmFormat& format) {
  constexpr TileShape kThin = {{16, 128, 128}, {1, 4, 1}, TransposeC::kYes, 3};
  const Preset prefill{"prefill", IsFourBit(format.a) ? "compv3" : "specialized", {{128, 128, 128}, {2, 4, 1}}};
  if (format.b != DataType::kInt4) return {{prefill, {"decode", "compv4", kThin}}};
  return {{prefill, {"decode", "specialized", {{32, 128, 128}, {1, 8, 1}}}, {"general", "compv4", kThin}}};
}

// A warp-specialised tile is only as high as its rows, so one serves most groups. The general one takes what those
// refuse; it cannot stream that, so several small workgroups hide each other's waits.
constexpr Presets HopperPresets(const GemmFormat& format) {
  if (IsFourBit(format.a) || IsFourBit(format.b)) return HopperFourBitPresets(format);
  const int k = 128 / SizeOf(format.a);
  if (format.a != format.b) {
    return {{{"prefill", "compv4", {{128, 128, k}, {4, 2, 1}}},
             {"decode", "mem", {{16, 64, 2 * k}, {1, 4, 1}}},
             {"general", "compv3", {{128, 128, k}, {4, 2, 1}}}}};
  }
  Presets presets = {{{"prefill", "specialized", {{256, 128, k}, {4, 2, 1}}, false},
                      {"batch", "specialized", {{128, 128, k}, {4, 2, 1}}, false},
                      {"decode", "specialized", {{256, 64, k}, {4, 2, 1}}, false},
                      {"skinny", "specialized", {{128, 128, k}, {4, 2, 1}}},
                      {"general", "stepwise", {{32, 128, k}, {1, 4, 1}, TransposeC::kAuto, 4}}}};
  std::size_t next = 5;
  if (SizeOf(format.a) == 1) presets[next++] = {"wide", "specialized", {{128, 256, k}, {4, 2, 1}}, false};
  presets[next++] = {"small", "specialized", {{64, 64, k}, {4, 1, 1}}, false};
  presets[next] = {"flat", "specialized", {{64, 128, k}, {4, 1, 1}}, false};
  return presets;
}

// A layer's first product. A tile of 256 columns makes the 128 results that share a scale.
template <class T>
constexpr Presets GatedPresets(const GemmFormat& format) {
  const int k = 128 / SizeOf(format.a);
  if (T::kAsyncUnits) {
    return {{{"prefill", "specialized", {{128, 256, k}, {4, 2, 1}}, false},
             {"general", "compv3", {{32, 256, k / 2}, {1, 8, 1}}, false}}};
  }
  const int step = T::kHasFp8 && T::kWaveSize == 64 ? k : k / 2;
  return {
      {{"prefill", "compv3", {{T::kWaveSize == 64 ? 128 : 64, 256, step}, {2, T::kWaveSize == 64 ? 4 : 8, 1}}, false},
       {"decode", "mem", {{16, 256, step}, {1, 8, 1}}}}};
}

template <class T>
constexpr Presets PresetsFor(const GemmFormat& format) {
  if (format.options.gated && !IsFourBit(format.b)) return GatedPresets<T>(format);
  if (T::kAsyncUnits) return HopperPresets(format);
  if (IsFourBit(format.a) || IsFourBit(format.b) || format.quant.b.type == DataType::kE8m0)
    return AmdNarrowPresets<T>();
  return T::kWaveSize == 64 ? CdnaPresets<T>(format) : RdnaPresets<T>(format);
}

constexpr std::size_t CountNamed(const Presets& presets) {
  return std::count_if(presets.begin(), presets.end(), [](const Preset& preset) { return !preset.name.empty(); });
}

template <class T, class A, class B, QuantType kQuant, bool kGated>
constexpr auto NamedPresets() {
  constexpr Presets kAll = PresetsFor<T>(
      GemmFormat{kDataTypeOf<A>, kDataTypeOf<B>, DataType::kFloat32, kQuant, GemmOptions{.gated = kGated}});
  constexpr std::size_t kCount = CountNamed(kAll);
  std::array<Preset, kCount> named;
  for (std::size_t i = 0; i < named.size(); ++i) named[i] = kAll[i];
  return named;
}

}  // namespace detail
}  // namespace quilt
