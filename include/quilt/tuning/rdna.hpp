// The presets of RDNA chips follow from their registers, LDS and instruction counts, and were never timed.
#pragma once

#include "quilt/tuning/preset.hpp"

namespace quilt::detail {

// A lane has 256 registers, and at least twice CDNA's share of each fragment.
template <class T>
  requires(T::kFamily == Family::kRdna)
constexpr Presets PresetsFor(const GemmFormat& format) {
  // gfx1100's fragments are twice as large again, so some formats take half a step there to stay in registers.
  if (HasNarrowOperands(format))
    return {
        {{"prefill", "compv3", WithHeights({64, 128, 64}, {2, T::kHasFp8 ? 4 : 8, 1}, 32, 32)},
         {"decode", "mem", {{16, 128, !T::kHasFp8 && format.quant.b == QuantType::BQuantNv.b ? 64 : 128}, {1, 8, 1}}}}};
  const bool decodes = IsFloat8(format.a) && !T::kHasFp8;
  const bool decodes_fragments = decodes && format.options.preshuffled_b;
  if (const int step = decodes_fragments ? 32 : 64 / SizeOf(format.a); format.options.gated)
    return {{{"prefill", "compv3", WithHeights({64, 256, step}, {2, 8, 1}, 32, 32), false},
             {"decode", "mem", {{16, 256, step}, {1, 8, 1}}}}};
  const bool blocks = format.quant.a.VariesAlongK() || format.quant.b.VariesAlongK();
  // Short steps would fetch and apply each scale many times, so with blocks the waves' shares shrink instead.
  const int k = SizeOf(format.a) == 2 || (decodes && !blocks) || decodes_fragments ? 32 : 64;
  if (format.options.ragged_k) return {{{"prefill", "compv3", {{128, 128, k}, {4, blocks ? 4 : 2, 1}}, false}}};
  if (HasTransposedOperands(format))
    return {{{"prefill", "compv3", {{128, 128, k}, {4, blocks ? 4 : 2, 1}}, false},
             {"decode", "compv3", {{32, 128, k}, {2, 4, 1}}}}};
  return {{{"prefill", "compv3", {{128, 128, k}, {4, decodes && blocks ? 4 : 2, 1}}, false},
           {"batch", "compv3", WithHeights({64, 128, k}, {2, 4, 1}, 32, 32)},
           {"decode", "mem", {{16, 128, decodes ? 64 : 2 * k}, {1, 8, 1}}}}};
}

}  // namespace quilt::detail
