// These are the activations that a group can name.
#pragma once

#include <numbers>

#include "quilt/problem/host_args.hpp"
#include "quilt/tile/row_run.hpp"

namespace quilt {

// By default FusedEpilogue applies the group's fusion.activation. A gate of your own is a functor of (gate, up).
struct GroupActivation {};

namespace detail {

// Every function is its argument times a factor. Each branch is uniform, and covers a whole run.
template <class T>
class Activate {
 public:
  QUILT_DEVICE Activate(Activation function, const ActivationParameters& parameters)
      : function_(function),
        with_(function == Activation::kClampedSilu ? ActivationParameters{1.702F, 7, false, 1} : parameters) {}

  QUILT_DEVICE Floats operator()(Floats gates) const {
    QUILT_ORDERED_MATH
    const auto limit = [&](float value) QUILT_LAMBDA { return Min(value, with_.limit); };
    if (with_.limit != 0 && !with_.limit_after) gates = Map(gates, limit);
    Floats results = Factors(gates);
    if (with_.gate_cap != 0) gates = Capped(gates, with_.gate_cap);
    QUILT_UNROLL
    for (int i = 0; i < kRunLength; ++i) results[i] *= gates[i];
    return with_.limit != 0 && with_.limit_after ? Map(results, limit) : results;
  }

  QUILT_DEVICE Floats operator()(const Floats& gates, Floats ups) const {
    QUILT_ORDERED_MATH
    if (with_.limit != 0)
      ups = Map(ups, [&](float up) QUILT_LAMBDA { return Max(Min(up, with_.limit), -with_.limit); });
    if (with_.up_cap != 0) ups = Capped(ups, with_.up_cap);
    Floats results = (*this)(gates);
    QUILT_UNROLL
    for (int i = 0; i < kRunLength; ++i) results[i] *= ups[i] + with_.up_offset;
    return results;
  }

 private:
  static constexpr float kLog2E = std::numbers::log2e_v<float>;

  template <class Function>
  QUILT_DEVICE static Floats Map(Floats values, Function function) {
    QUILT_UNROLL
    for (float& value : values) value = function(value);
    return values;
  }

  QUILT_DEVICE Floats Factors(const Floats& gates) const {
    if (function_ == Activation::kGelu) return Map(gates, [](float gate) QUILT_LAMBDA { return Phi(gate); });
    if (function_ == Activation::kGeluTanh) return Map(gates, [](float gate) QUILT_LAMBDA { return PhiByTanh(gate); });
    if (function_ == Activation::kRelu2) return Map(gates, [](float gate) QUILT_LAMBDA { return Max(gate, 0.0F); });
    return Map(gates, [&](float gate) QUILT_LAMBDA { return Sigmoid(with_.alpha, gate); });
  }

  QUILT_DEVICE static Floats Capped(const Floats& values, float cap) {
    return Map(values, [&](float value) QUILT_LAMBDA { return SoftCap(value, cap); });
  }

  // Near zero a series stands in for the sigmoid, whose difference from a half would lose its digits.
  QUILT_DEVICE static float SoftCap(float value, float cap) {
    QUILT_ORDERED_MATH
    const float x = value * T::Reciprocal(cap);
    const float square = x * x;
    return square < 0x1p-6F ? value * (1 + square * (square * (2.0F / 15) - 1.0F / 3)) : cap * (2 * Sigmoid(2, x) - 1);
  }

  QUILT_DEVICE static float PhiByTanh(float x) {
    QUILT_ORDERED_MATH
    return Sigmoid(1.5957691F, x * (1 + 0.044715F * x * x));
  }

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

  Activation function_;
  ActivationParameters with_;
};

}  // namespace detail
}  // namespace quilt
