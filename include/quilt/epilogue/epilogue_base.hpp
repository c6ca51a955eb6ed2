// EpilogueBase gives an epilogue all that it needs but its Store.
#pragma once

#include "quilt/epilogue/operation.hpp"

namespace quilt {

template <class GemmProblem, class ElementwiseOperation = PassThrough>
struct EpilogueBase {
  using Problem = GemmProblem;
  using Operation = ElementwiseOperation;  // the kernel applies it before Store
  static constexpr bool kValid = true;
  static constexpr DataType kStoredType = Problem::kCType;
  static constexpr ScaleBlock kStoredScales{};
  static constexpr DataType kBiasType = Problem::kCType;
  // By default Store leaves nothing in LDS.
  template <int kOwnRows>
  struct Staged {
    static constexpr bool kByWaveGroup = false;
    static constexpr int kLeastScratchBytes = 0;
    static constexpr int ScratchBytes(int /*rows*/) { return 0; }
  };
};

}  // namespace quilt
