// The presets of CDNA chips follow from their registers, LDS and instruction counts, and were never timed.
#pragma once

#include "quilt/tuning/preset.hpp"

namespace quilt::detail {

// Waves lie side by side, so that each value of B is loaded once. LDS holds only A, and so has room for two buffers.
template <class T>
constexpr Presets PreshuffledPresets(const GemmFormat& format, bool blocks) {
  const int k = 128 / SizeOf(format.a);
  const TileShape tall = blocks || format.options.gated
                             ? WithHeights({T::kCopiesToLds ? 128 : 96, 256, k}, {1, 8, 1}, 32, 32)
                             : WithHeights({SizeOf(format.a) == 2 ? 160
                                            : T::kCopiesToLds     ? 192
                                                                  : 128,
                                            256, k},
                                           {1, 4, 1}, 64, 32);
  const Preset prefill{"prefill", "compv4", tall, false};
  if (format.options.gated) return {{prefill, {"decode", "mem", {{16, 256, k}, {1, 8, 1}}}}};
  return {{prefill,
           {"batch", "compv4", WithHeights({64, 128, k}, {1, 4, 1}, 16, 16)},
           {"decode", "mem", {{16, 128, k}, {1, 4, 1}}}}};
}

// Ragged groups have all their rows, and so need one height. A gated tile has half the rows, and twice the columns.
template <class T>
constexpr Presets TransposingPresets(const GemmFormat& format, bool blocks) {
  const int k = SizeOf(format.a) == 1 && T::kHasFp8 ? 128 : 64;
  if (format.options.ragged_k)
    return {{{"prefill", "compv3", {{blocks || format.a != format.b ? 128 : 256, 128, k}, {2, 2, 1}}, false}}};
  if (format.options.gated)
    return {{{"prefill", "compv3", WithHeights({64, 256, k}, {2, 4, 1}, 32, 32), false},
             {"decode", "mem", {{16, 256, k}, {1, 8, 1}}}}};
  return {{{"prefill", "compv3", WithHeights({192, 128, k}, {2, 2, 1}, 64, 32), false},
           {"decode", "compv3", WithHeights({32, 128, k}, {1, 4, 1}, 16, 16)}}};
}

// A lane has 512 registers if its wave is alone on a SIMD. The tiles of 256 rows lack their lower heights,
// because few groups are so low in a launch that takes them.
template <class T>
  requires(T::kFamily == Family::kCdna)
constexpr Presets PresetsFor(const GemmFormat& format) {
  const bool blocks = format.quant.a.VariesAlongK() || format.quant.b.VariesAlongK();
  if (format.options.preshuffled_b && (T::kHasFp8 || SizeOf(format.a) == 2))
    return PreshuffledPresets<T>(format, blocks);
  if (HasTransposedOperands(format) || format.options.ragged_k) return TransposingPresets<T>(format, blocks);
  const TileShape side_by_side = WithHeights({128, 128, T::kHasMx ? 128 : 64}, {1, 4, 1}, 32, 32);
  const Preset deep{"decode", "mem", {{16, 64, 256}, {1, 2, 2}}};
  if (T::kHasMx && HasMxOperands(format) && !format.options.gated)
    return {{{"prefill", "compv4", WithHeights({192, 256, 128}, {2, 2, 1}, 96, 32), false},
             {"batch", "compv3", side_by_side},
             deep}};
  if (HasNarrowOperands(format)) return {{{"prefill", "compv3", side_by_side}, deep}};
  const int k = 128 / SizeOf(format.a);
  const int step = IsFloat8(format.a) && !T::kHasFp8 ? k / 2 : k;  // LDS then holds fp16
  if (format.options.gated)
    return {{{"prefill", "compv3", WithHeights({128, 256, T::kHasFp8 ? k : k / 2}, {2, 4, 1}, 32, 32), false},
             {"decode", "mem", {{16, 256, T::kHasFp8 ? k : k / 2}, {1, 8, 1}}}}};
  const Preset decode{"decode", "mem", {{16, 128, k}, {1, 4, 1}}};
  const TileShape batch = WithHeights({64, 128, step}, {1, 4, 1}, 16, 16);
  // With eight waves ROCm's compiler keeps the accumulator where block scales can reach it, and with four only where
  // matrix instructions can. On gfx942 they leave registers for no other blocks than these.
  if (T::kHasFp8 && !T::kCopiesToLds && IsFloat8(format.a) && format.a == format.b &&
      (!blocks || format.quant == QuantType::ABQuantGrouped))
    return {{{"prefill", "compv3", WithHeights({blocks ? 192 : 160, 256, k}, {2, blocks ? 4 : 2, 1}, 32, 32), false},
             {"batch", "compv3", batch},
             decode}};
  // Blocks of int8, scales by column and short blocks need registers that gfx950's wide tile lacks.
  const auto is_short = [k](const ScaleBlock& block) { return block.VariesAlongK() && block.k < k; };
  const bool short_blocks = is_short(format.quant.a) || is_short(format.quant.b);
  const bool by_column = format.quant.b.VariesAlongK() && format.quant.b.rows == 1;
  if (!T::kCopiesToLds ||
      (SizeOf(format.a) == 1 && blocks && (format.a == DataType::kInt8 || by_column || short_blocks))) {
    const int m = step == k && !short_blocks ? 256 : 128;
    return {{{"prefill", "compv3", WithHeights({m, 128, step}, {2, 2, 1}, m / 2, 32), false},
             {"batch", "compv3", batch},
             decode}};
  }
  // These are the most rows with which every compiler keeps the accumulator in registers.
  const int m = SizeOf(format.a) == 1 ? 192 : blocks || format.a != format.b ? 128 : 160;
  return {{{"prefill", "compv4", WithHeights({m, 256, k}, {2, blocks ? 4 : 2, 1}, 32, 32), false},
           {"batch", "compv4", batch},
           decode}};
}

}  // namespace quilt::detail
