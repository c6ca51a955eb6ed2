// Runs a quantized layer of three experts, and compares it with a reference that rounds activations as it does.
#pragma once

#include "support/config.hpp"
#include "support/platform.hpp"

namespace quilt::test {

struct Layer {
  DataType input;
  DataType weight;
  QuantType quant;
  std::size_t (*workspace_size)(const FusedMoeArgs&);
  Status (*launch)(FusedMoeArgs, Workspace, Stream, const TuningOptions&);
  bool preshuffled = false;
};

template <class Moe>
Layer LayerOf(DataType input, DataType weight, QuantType quant) {
  return {input, weight, quant, Moe::GetWorkSpaceSize, Moe::Launch};
}

void MatchesTheReference(const Layer& layer, int tokens, int hidden, int width, const TuningOptions& options);

}  // namespace quilt::test
