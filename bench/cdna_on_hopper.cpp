// This is TunedGemm as gfx942 gets it, with its walk, pipelines, heights, stream-K and cost model, on sm_90a's
// mma.sync.
#include "run_stack.hpp"

struct T : QUILT_BENCH_TARGET {
  static constexpr quilt::detail::Family kFamily = quilt::detail::Family::kCdna;
  static constexpr int kMatrixRate = quilt::Gfx942::kMatrixRate;
  static constexpr bool kCopiesToLds = false;
};

// A wave has half the lanes, so there are twice as many. The tallest tile has three quarters of the rows, because a
// compute unit has half the registers.
template <>
constexpr quilt::detail::Presets quilt::detail::PresetsFor<T>(const GemmFormat& format) {
  Presets presets = PresetsFor<Gfx942>(format);
  for (Preset& preset : presets) {
    const auto [m, n, k] = preset.shape.block;
    preset.shape.waves.n *= 2;
    if (m > 128) preset.shape = WithHeights({m * 3 / 4, n, k}, {4, 2, 1}, m / 2, 64);
  }
  return presets;
}

extern "C" bool quilt_run(void* const* at, const std::int64_t* sizes, T::Stream stream) {
  using Gemm = quilt::TunedGemm<T, quilt::Bf16, quilt::Bf16, quilt::Bf16, quilt::QuantType::NoQuant>;
  return RunStack(at, sizes, [&](const auto& stack, auto workspace) { return Gemm::Launch(stack, workspace, stream); });
}
