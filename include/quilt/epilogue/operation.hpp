// The elementwise operation that an epilogue applies before it rounds.
#pragma once

#include "quilt/problem/tile_lines.hpp"

namespace quilt {

// An operation is a struct with one const call operator. Its first parameter is the finished sum: a float, or an
// int32 if C is. Each further one is an element of the next of the group's `extras`, and gives that tensor's type:
//   struct AddBias { QUILT_DEVICE float operator()(float sum, Bf16 bias) const { return sum + float(bias); } };
struct PassThrough {};

namespace detail {

template <class Operation, class Signature>
struct Elementwise;

template <class Operation, class Result, class Owner, class Sum, class... Extras>
struct Elementwise<Operation, Result (Owner::*)(Sum, Extras...) const> {
  static_assert(sizeof...(Extras) <= kMaxExtraTensors, "an operation takes at most four extra tensors");
  static constexpr std::array<int, kMaxExtraTensors> ExtraBytes() {
    return {SizeOf(kDataTypeOf<std::decay_t<Extras>>)...};
  }

  template <class Problem, class Accumulator>
  QUILT_DEVICE static void Apply(const Group& group, const Work& work, Accumulator& acc) {
    Apply<Problem>(group, work, acc, std::index_sequence_for<Extras...>{});
  }

 private:
  template <class Problem, class Accumulator, std::size_t... kIndex>
  QUILT_DEVICE static void Apply(const Group& group, const Work& work, Accumulator& acc,
                                 std::index_sequence<kIndex...> /*indices*/) {
    const TileLines<Problem, false> columns(group, work);
    acc.ForEach([&](int i, int j) QUILT_LAMBDA {
      [[maybe_unused]] const int m = work.row + Min(acc.rows[i], work.rows - 1);
      [[maybe_unused]] const int n = columns.base + columns(acc.columns[j]);
      acc(i, j) = Operation{}(
          acc(i, j), Load<typename Problem::Target, std::decay_t<Extras>>(std::get<kIndex>(group.extras), m, n)...);
    });
  }

  template <class T, class Element>
  QUILT_DEVICE static Element Load(const ExtraTensor& tensor, int m, int n) {
    return T::LoadGlobal(static_cast<const Element*>(tensor.ptr) + m * tensor.stride_m + n * tensor.stride_n);
  }
};

template <class Operation, class Result, class Owner, class... Parameters>
struct Elementwise<Operation, Result (Owner::*)(Parameters...) const noexcept>
    : Elementwise<Operation, Result (Owner::*)(Parameters...) const> {};

template <class Operation>
struct OperationTraits : Elementwise<Operation, decltype(&Operation::operator())> {};

template <>
struct OperationTraits<PassThrough> {
  static constexpr std::array<int, kMaxExtraTensors> ExtraBytes() { return {}; }

  template <class Problem, class Accumulator>
  QUILT_DEVICE static void Apply(const Group& /*group*/, const Work& /*work*/, Accumulator& /*acc*/) {}
};

}  // namespace detail
}  // namespace quilt
