// NVFP4 weights are e2m1 values with an OCP e4m3 scale for every 16, and a float32 factor for each tensor or column.
#pragma once

#include "quilt/quant/formats/mxfp4.hpp"
#include "quilt/quant/scale_view.hpp"
#include "quilt/quant/widen.hpp"

namespace quilt {
namespace detail {

// A value times its scale has at most six bits, which both 16-bit types hold, so the decoder applies the scales. The
// two of each 32 weights travel in one word, as if they were one float.
template <class Problem, ScaleBlock kBlock>
class PairedScaleView {
  using T = typename Problem::Target;

 public:
  static constexpr int kLoads = 2;
  using Scale = Array<std::uint32_t, 2>;  // each has a register, because packing them would wait for the loads
  using Place = Array<const std::byte*, 2>;

  QUILT_DEVICE PairedScaleView(const Group& group, const Work& work)
      : view_(group, work), last_k_(static_cast<int>(group.K) - 1) {}

  QUILT_DEVICE Place At(int k) const { return {view_.At(k & ~16), view_.At(Min(k | 16, last_k_))}; }
  QUILT_DEVICE Scale Load(const Place& at, int column) const {
    return {view_.Load(at[0], column).bits, view_.Load(at[1], column).bits};
  }
  QUILT_DEVICE static float Value(const Scale& scale) {
    return std::bit_cast<float>(DecodeWord<T, kBlock.type, Problem::kAType>(scale[0] | scale[1] << 8)[0]);
  }

 private:
  ScaleView<Problem, kBlock, kBq> view_;
  int last_k_;
};

}  // namespace detail

// They go with 16-bit activations that have no blocks of scales, and with QuantType::BQuantNv. A group's bg_ptr gives
// the factors.
struct Nvfp4Weights {
  static constexpr DataType kStorage = DataType::kFp4;
  static constexpr ScaleBlock kScales = QuantType::BQuantNv.b;
  static constexpr float Value(unsigned code) { return detail::DecodeNibble(kStorage, code); }

  template <class T, DataType kTo>
  using ScalingDecoder = detail::Fp4Decoder<T, Nvfp4Weights, kTo, true>;
  template <class Problem>
  using PairedScaleView = detail::PairedScaleView<Problem, kScales>;
};

}  // namespace quilt
