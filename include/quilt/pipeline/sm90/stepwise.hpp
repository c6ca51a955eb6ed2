// StepwisePipeline has no loop of its own: PipelineBase copies and then multiplies every step.
#pragma once

#include "quilt/pipeline/pipeline_base.hpp"

namespace quilt::detail {

// It stands in for the warp-specialised pipeline on operands that TMA cannot describe. No pipeline can stream those,
// and this one takes the fewest registers and adds the least to compilation.
template <class Problem>
struct StepwisePipeline : PipelineBase<Problem, StepwisePipeline<Problem>> {
  static constexpr std::string_view kName = "stepwise";
  static constexpr bool kStreams = false;
};

}  // namespace quilt::detail
