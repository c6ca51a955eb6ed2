// The least pipeline: it loads a step, and then multiplies it.
#pragma once

#include <string_view>

#include "quilt/core/attributes.hpp"
#include "quilt/pipeline/single_role.hpp"

namespace quilt::detail {

// It stands in for the warp-specialised pipeline on operands that TMA cannot describe. No pipeline overlaps the loads
// of those, and this one fits the same large tile in registers and adds the least to compilation.
template <class Problem>
struct StepwisePipeline : SingleRolePipeline<Problem, StepwisePipeline<Problem>> {
  static constexpr std::string_view kName = "stepwise";
  static constexpr int kLdsBuffers = 1;
  static constexpr bool kOverlapsSteps = false;

  template <class Source, class Mma, class Buffers>
  QUILT_DEVICE static void Run(const Source& source, Mma& mma, Buffers& buffers) {
    using T = typename Problem::Target;
    typename Source::Stage stage{buffers[0]};
    const auto staged = source.LoadFirst();
    T::SyncWorkgroup();
    source.Write(staged, stage);
    T::SyncWorkgroup();
    QUILT_UNROLL
    for (int part = 0; part < Mma::kParts; ++part) mma.Multiply(mma.Fetch(stage, part));
  }
};

}  // namespace quilt::detail
