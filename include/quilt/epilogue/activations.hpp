// These are the gated activations that a group can name.
#pragma once

#include <numbers>

#include "quilt/problem/host_args.hpp"

namespace quilt {

// By default FusedEpilogue applies the group's fusion.activation. A gate of your own is a functor of (gate, up).
struct GroupActivation {};

namespace detail {

template <class T, Activation kActivation>
struct Gate {
  QUILT_DEVICE float operator()(float gate, float up) const {
    QUILT_ORDERED_MATH
    if constexpr (kActivation == Activation::kSilu) {
      return gate * up * Sigmoid(1, gate);
    } else if constexpr (kActivation == Activation::kGelu) {
      return gate * up * Phi(gate);
    } else if constexpr (kActivation == Activation::kGeluTanh) {
      return gate * up * Sigmoid(1.5957691F, gate * (1 + 0.044715F * gate * gate));
    } else {
      gate = Min(gate, 7.0F);
      return gate * (Max(Min(up, 7.0F), -7.0F) + 1) * Sigmoid(1.702F, gate);
    }
  }

 private:
  static constexpr float kLog2E = std::numbers::log2e_v<float>;

  QUILT_DEVICE static float Sigmoid(float slope, float x) {
    QUILT_ORDERED_MATH
    return T::Reciprocal(1 + T::Exp2(-kLog2E * slope * x));
  }

  // This is Abramowitz and Stegun's formula 7.1.26 for erf, which is within 1.5e-7.
  QUILT_DEVICE static float Phi(float x) {
    QUILT_ORDERED_MATH
    const float t = T::Reciprocal(1 + 0.3275911F * 0.70710678F * Max(x, -x));
    const float series =
        t * (0.254829592F + t * (-0.284496736F + t * (1.421413741F + t * (-1.453152027F + t * 1.061405429F))));
    const float tail = series / 2 * T::Exp2(-kLog2E / 2 * x * x);
    return x < 0 ? tail : 1 - tail;
  }
};

// Calls use(gate) with the gate that `Chosen` stands for.
template <class T, class Chosen, class Use>
QUILT_DEVICE void WithGate(Activation activation, Use use) {
  if constexpr (!std::is_same_v<Chosen, GroupActivation>) {
    use(Chosen{});
  } else if (activation == Activation::kSilu) {
    use(Gate<T, Activation::kSilu>{});
  } else if (activation == Activation::kGelu) {
    use(Gate<T, Activation::kGelu>{});
  } else if (activation == Activation::kGeluTanh) {
    use(Gate<T, Activation::kGeluTanh>{});
  } else {
    use(Gate<T, Activation::kClampedSilu>{});
  }
}

}  // namespace detail
}  // namespace quilt
