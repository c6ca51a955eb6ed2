// Runs the backward products on small integers, whose results are exact, and compares them with sums of doubles.
#pragma once

#include "support/config.hpp"
#include "support/platform.hpp"

namespace quilt::test {

struct Backward {
  std::size_t (*workspace_size)(const FusedMoeArgs&);
  Status (*launch)(FusedMoeArgs, const MoeGradients&, Workspace, Stream);
};

// The layer is bf16, with relu2 and biases. Of its four experts the second is empty.
void GradientsAreExact(const Backward& backward, int tokens, int hidden, int width);

struct Ragged {
  GemmFormat format;
  std::size_t (*workspace_size)(const StackedGemmHostArgs&);
  Status (*launch)(const StackedGemmHostArgs&, Workspace, Stream, const TuningOptions&);
};

template <class Gemm>
Ragged RaggedOf() {
  return {Gemm::template Kernel<0>::kFormat, Gemm::GetWorkSpaceSize, Gemm::Launch};
}

// Both operands have NaN after the last offset. Offsets that are `bad` must fill the result with it.
void RaggedIsExact(const Ragged& gemm, int m, int n, const std::vector<int>& offsets, std::string_view preset,
                   bool bad = false);

}  // namespace quilt::test
