// These are the activations that a group can name.
#pragma once

#include <limits>
#include <numbers>

#include "quilt/problem/host_args.hpp"
#include "quilt/tile/row_run.hpp"

namespace quilt {

// By default FusedEpilogue applies the group's fusion.activation. A gate of your own is a functor of (gate, up).
struct GroupActivation {};

namespace detail {

QUILT_FLATTEN constexpr bool IsPlainSilu(const Fusion& fusion) {
  return fusion.activation == Activation::kSilu && fusion.parameters == ActivationParameters{} && !fusion.interleaved;
}

// These two turn 16 gates and ups that alternate into eight of each, and back.
QUILT_DEVICE Array<Floats, 2> Deinterleave(const Array<Floats, 2>& pairs) {
  Array<Floats, 2> sides;
  QUILT_UNROLL
  for (int i = 0; i < 2 * kRunLength; ++i) sides[i % 2][i / 2] = pairs[i / kRunLength][i % kRunLength];
  return sides;
}
QUILT_DEVICE Array<Floats, 2> Interleave(const Array<Floats, 2>& sides) {
  Array<Floats, 2> pairs;
  QUILT_UNROLL
  for (int i = 0; i < 2 * kRunLength; ++i) pairs[i / kRunLength][i % kRunLength] = sides[i % 2][i / 2];
  return pairs;
}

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

  // Returns the activations, and replaces the gates and the ups by its derivatives with respect to them. At a limit
  // itself these are as just inside it.
  QUILT_DEVICE Floats Differentiate(Array<Floats, 2>& sides, bool gated) const {
    QUILT_ORDERED_MATH
    if (gated && function_ == Activation::kSilu && with_ == ActivationParameters{}) return DifferentiateSilu(sides);
    const bool before = with_.limit != 0 && !with_.limit_after;
    Floats gates = sides[0];
    if (before) gates = Map(gates, [&](float gate) QUILT_LAMBDA { return Min(gate, with_.limit); });
    const Floats factors = Factors(gates);
    const Floats slopes = FactorSlopes(gates, factors);
    Floats ups = sides[1];
    if (with_.limit != 0)
      ups = Map(ups, [&](float up) QUILT_LAMBDA { return Max(Min(up, with_.limit), -with_.limit); });
    if (with_.gate_cap != 0) gates = Capped(gates, with_.gate_cap);
    if (with_.up_cap != 0) ups = Capped(ups, with_.up_cap);

    const auto inverse = [](float cap) QUILT_LAMBDA { return cap != 0 ? T::Reciprocal(cap) : 0; };
    const auto cap_slope = [](float ratio) QUILT_LAMBDA { return 1 - ratio * ratio; };
    const float limit = with_.limit != 0 ? with_.limit : std::numeric_limits<float>::max();
    Floats results;
    QUILT_UNROLL
    for (int i = 0; i < kRunLength; ++i) {
      const float function = gates[i] * factors[i];
      const bool flat = (before ? sides[0][i] : function) > limit;
      const float limited = flat && !before && with_.limit != 0 ? limit : function;
      const float up = gated ? ups[i] + with_.up_offset : 1;
      results[i] = limited * up;
      sides[0][i] = flat ? 0 : up * (cap_slope(gates[i] * inverse(with_.gate_cap)) * factors[i] + gates[i] * slopes[i]);
      sides[1][i] = Max(sides[1][i], -sides[1][i]) > limit ? 0 : limited * cap_slope(ups[i] * inverse(with_.up_cap));
    }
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

  // Most models have this, which takes a third of the general case's instructions.
  QUILT_DEVICE static Floats DifferentiateSilu(Array<Floats, 2>& sides) {
    QUILT_ORDERED_MATH
    Floats results;
    QUILT_UNROLL
    for (int i = 0; i < kRunLength; ++i) {
      const float factor = Sigmoid(1, sides[0][i]);
      const float function = sides[0][i] * factor;
      results[i] = function * sides[1][i];
      sides[0][i] = sides[1][i] * (factor + function * (1 - factor));
      sides[1][i] = function;
    }
    return results;
  }

  QUILT_DEVICE Floats Factors(const Floats& gates) const {
    if (function_ == Activation::kGelu) return Map(gates, [](float gate) QUILT_LAMBDA { return Phi(gate); });
    if (function_ == Activation::kGeluTanh) return Map(gates, [](float gate) QUILT_LAMBDA { return PhiByTanh(gate); });
    if (function_ == Activation::kRelu2) return Map(gates, [](float gate) QUILT_LAMBDA { return Max(gate, 0.0F); });
    return Map(gates, [&](float gate) QUILT_LAMBDA { return Sigmoid(with_.alpha, gate); });
  }

  QUILT_DEVICE Floats FactorSlopes(const Floats& gates, const Floats& factors) const {
    QUILT_ORDERED_MATH
    if (function_ == Activation::kGelu)
      return Map(gates, [](float gate) QUILT_LAMBDA { return 0.39894228F * T::Exp2(-kLog2E / 2 * gate * gate); });
    if (function_ == Activation::kRelu2)
      return Map(gates, [](float gate) QUILT_LAMBDA { return gate > 0 ? 1.0F : 0.0F; });
    Floats slopes;
    QUILT_UNROLL
    for (int i = 0; i < kRunLength; ++i) slopes[i] = factors[i] * (1 - factors[i]) * with_.alpha;
    if (function_ != Activation::kGeluTanh) return slopes;
    QUILT_UNROLL
    for (int i = 0; i < kRunLength; ++i) slopes[i] *= 1.5957691F * (1 + 3 * 0.044715F * Min(gates[i] * gates[i], 1e6F));
    return slopes;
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
