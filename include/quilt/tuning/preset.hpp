// A Preset names one of the kernels that TunedGemm chooses among. Each family of chips has a file of them.
#pragma once

#include "quilt/problem/footprint.hpp"

namespace quilt {

struct Preset {
  std::string_view name;
  std::string_view pipeline;  // its kName
  TileShape shape;
  bool split_k = true;  // it then takes a k_batch, and has a StreamKTilePartitioner for groups that give none
  bool aligned = true;  // as in GemmOptions
  bool gathers = true;  // if it is gated; otherwise a layer first copies the tokens into their experts' order
};

namespace detail {

// The last ones may be unnamed and unused. A gated tile has 256 columns, to make the 128 results that share a scale.
using Presets = std::array<Preset, 9>;

// Four-bit and MX operands have presets whose waves lie side by side, so that each value of B is decoded once.
constexpr bool HasNarrowOperands(const GemmFormat& format) {
  return IsFourBit(format.a) || IsFourBit(format.b) ||
         (format.quant.b == QuantType::BQuantMx.b && !format.options.gated);
}

// Returns whether a matrix instruction for MX operands can take both as they are stored, with their blocks' scales.
constexpr bool HasMxOperands(const GemmFormat& format) {
  const auto suits = [](DataType type, const ScaleBlock& block) {
    return (IsFloat8(type) || type == DataType::kFp4) && (!block.VariesAlongK() || block.type == DataType::kE8m0);
  };
  return suits(format.a, format.quant.a) && suits(format.b, format.quant.b) &&
         (format.quant.a.VariesAlongK() || format.quant.b.VariesAlongK());
}

// An operand whose M or N is contiguous needs registers or another layout in LDS, so it has presets of its own.
constexpr bool HasTransposedOperands(const GemmFormat& format) {
  return format.options.b_layout == Layout::kRowMajor || format.options.a_layout == Layout::kColumnMajor;
}

constexpr TileShape WithHeights(Extent block, Extent waves, int least, int step) {
  return {.block = block, .waves = waves, .heights = {least, step}};
}

constexpr std::size_t CountNamed(const Presets& presets) {
  return std::count_if(presets.begin(), presets.end(), [](const Preset& preset) { return !preset.name.empty(); });
}

}  // namespace detail
}  // namespace quilt
