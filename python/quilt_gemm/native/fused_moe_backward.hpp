// The library behind the backward pass of fused_moe. In its addresses, `out` holds that tensor's gradient.
#pragma once

#include <quilt/train/moe_backward.hpp>

#include "layer_call.hpp"

namespace quilt_python {

template <class T, class Element, class Weight>
struct FusedMoeBackward {
  using Backward = quilt::FusedMoeBackward<T, Element, Weight>;
  using Call = LayerCall;
  struct Addresses : LayerAddresses<T> {
    void *of_x, *of_w13, *of_w2, *of_w13_bias, *of_w2_bias;
    float* of_topk_weights;
  };

  template <int kFile, int kFiles>
  static void Compile() {
    CompilePresets<typename Backward::ByW2, kFile, kFiles>();
    CompilePresets<typename Backward::ByW13, kFiles - 1 - kFile, kFiles>();
    CompilePresets<typename Backward::ForWeights, (kFile + kFiles / 2) % kFiles, kFiles>();
  }

  static std::string Presets() { return DescribePresets<T, typename Backward::ByW2>(); }

  static std::size_t WorkspaceBytes(const Call& call, const Addresses& at) {
    return Backward::GetWorkSpaceSize(ArgsOf<T>(call, at));
  }

  static quilt::Status Launch(const Call& call, const Addresses& at) {
    return Backward::Launch(ArgsOf<T>(call, at),
                            {at.out, at.of_x, at.of_w13, at.of_w2, at.of_w13_bias, at.of_w2_bias, at.of_topk_weights},
                            at.context.workspace, at.context.stream);
  }
};

}  // namespace quilt_python
