// The library behind fused_moe.
#pragma once

#include "layer_call.hpp"

namespace quilt_python {

template <class T, class Element, class Weight, quilt::ScaleBlock kScales, class Activations>
struct FusedMoe {
  using Layer = quilt::FusedMoe<T, Element, Weight, kScales, Activations>;
  using Call = LayerCall;
  using Addresses = LayerAddresses<T>;
  using Products = quilt::detail::LayerProducts<T, Element, Weight, kScales, Activations>;

  // The first product's presets are dealt from the last file down, so that they go to files with the least to do.
  template <int kFile, int kFiles>
  static void Compile() {
    CompilePresets<typename Products::Up, kFiles - 1 - kFile, kFiles>();
    CompilePresets<typename Products::Down, kFile, kFiles>();
  }

  static std::string Presets() { return DescribePresets<T, typename Products::Up>(); }

  static std::size_t WorkspaceBytes(const Call& call, const Addresses& at) {
    return Layer::GetWorkSpaceSize(ArgsOf(call, at));
  }

  static quilt::Status Launch(const Call& call, const Addresses& at) {
    const quilt::LaunchOptions launch{true, static_cast<int>(call.max_workgroups)};
    return Layer::Launch(ArgsOf(call, at), at.context.workspace, at.context.stream,
                         quilt::TuningOptions{call.expected_rows, {}, launch, call.batch_invariant != 0, &measured});
  }
};

}  // namespace quilt_python
