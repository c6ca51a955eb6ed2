// The presets of gfx1250 follow from its registers, LDS and instruction counts, and were never timed.
#pragma once

#include "quilt/tuning/preset.hpp"

namespace quilt::detail {

// LDS holds two buffers of any tile. With larger ones clang 22 uses scratch.
template <class T>
  requires(T::kFamily == Family::kGfx125)
constexpr Presets PresetsFor(const GemmFormat& format) {
  if (HasNarrowOperands(format) && !HasMxOperands(format))
    return {{{"prefill", "compv3", WithHeights({96, 128, 64}, {1, 8, 1}, 32, 32)},
             {"decode", "mem", {{16, 128, 128}, {1, 8, 1}}}}};
  const int k = SizeOf(format.a) == 2 ? 64 : 128;
  if (format.options.gated)
    return {{{"prefill", "compv4", WithHeights({64, 256, k}, {2, format.a == format.b ? 4 : 8, 1}, 32, 32), false},
             {"decode", "mem", {{16, 256, k}, {1, 8, 1}}}}};
  if (format.options.ragged_k)
    return {{{"prefill", SizeOf(format.a) == 2 ? "compv4" : "compv3", {{128, 128, k}, {2, 4, 1}}, false}}};
  if (HasTransposedOperands(format))
    return {{{"prefill", "compv4", WithHeights({128, 128, k}, {2, 4, 1}, 64, 32), false},
             {"decode", "compv4", {{32, 128, k}, {1, 8, 1}}}}};
  return {{{"prefill", "compv4", WithHeights({128, 128, k}, {2, 4, 1}, 64, 32), false},
           {"batch", "compv4", WithHeights({64, 128, k}, {1, 8, 1}, 16, 16)},
           {"decode", "mem", {{16, 128, k}, {1, 8, 1}}}}};
}

}  // namespace quilt::detail
