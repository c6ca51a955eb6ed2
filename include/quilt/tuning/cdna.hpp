// The presets of CDNA chips follow from their registers, LDS and instruction counts, and were never timed.
#pragma once

#include "quilt/tuning/preset.hpp"

namespace quilt::detail {

// A lane has 512 registers if its wave is alone on a SIMD.
template <class T>
  requires(T::kFamily == Family::kCdna)
constexpr Presets PresetsFor(const GemmFormat& format) {
  if (HasNarrowOperands(format))
    return {{{"prefill", "compv3", {{128, 128, T::kHasMx ? 128 : 64}, {1, 4, 1}}},
             {"decode", "mem", {{16, 64, 256}, {1, 2, 2}}}}};
  const int k = 128 / SizeOf(format.a);
  if (const int step = T::kHasFp8 ? k : k / 2; format.options.gated)
    return {
        {{"prefill", "compv3", {{128, 256, step}, {2, 4, 1}}, false}, {"decode", "mem", {{16, 256, step}, {1, 8, 1}}}}};
  const Preset decode{"decode", "mem", {{16, 128, k}, {1, 4, 1}}};
  if (IsFloat8(format.a) && !T::kHasFp8) {  // LDS holds fp16
    return {{{"prefill", "compv3", {{128, 128, 64}, {2, 2, 1}}, false},
             {"batch", "compv3", {{64, 128, 64}, {2, 2, 1}}},
             decode}};
  }
  if (!T::kCopiesToLds)
    return {{{"prefill", "compv3", {{256, 128, k}, {2, 2, 1}}, false},
             {"batch", "compv3", {{64, 128, k}, {2, 2, 1}}},
             decode}};
  // 192 rows are the most with which the compiler keeps the accumulator in its place. The 8-bit instruction is so deep
  // that a wave cannot hide its own reads, so there two take turns.
  if (SizeOf(format.b) == 2 && !format.quant.a.VariesAlongK() && !format.quant.b.VariesAlongK())
    return {{{"prefill", "compv4", {{192, 256, k}, {2, 2, 1}}, false},
             {"batch", "compv4", {{64, 128, k}, {2, 2, 1}}},
             decode}};
  return {{{"prefill", "pingpong", {{256, 128, k}, {4, 2, 1}}, false},
           {"batch", "pingpong", {{64, 128, k}, {2, 4, 1}}},
           decode}};
}

}  // namespace quilt::detail
