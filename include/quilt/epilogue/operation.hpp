// A kernel applies an elementwise operation to its accumulator. IsOperation gives the forms that it may have.
#pragma once

#include "quilt/problem/tile_lines.hpp"

namespace quilt {

struct PassThrough {};

// This gives the types of the extra tensors to an operation whose call operator is a template, as CK Tile's are.
template <class Operation, class... Ds>
struct WithExtras {};

namespace detail {

// Result is void if the operation returns its result, and otherwise the type that it writes, or else Accumulated.
struct Accumulated {};
template <class Operation, class Result, class... Ds>
struct Elementwise {
  static_assert(sizeof...(Ds) <= kMaxExtraTensors, "an operation takes at most four extra tensors");
  static constexpr std::array<int, kMaxExtraTensors> kExtraBytes = {SizeOf(kDataTypeOf<Ds>)...};
  static constexpr int kSize = sizeof(Operation);
  static constexpr bool kNeedsState =
      !std::is_default_constructible_v<Operation> ||
      (!std::is_empty_v<Operation> && std::is_trivially_default_constructible_v<Operation>);

  template <class Problem, class Accumulator>
  QUILT_DEVICE static void Apply(const Group& group, const Work& work, Accumulator& acc) {
    if constexpr (!std::is_same_v<Operation, PassThrough>)
      Apply<Problem>(group, work, acc, std::index_sequence_for<Ds...>{});
  }

 private:
  QUILT_DEVICE static Operation OperationOf(const OperationState& state) {
    if constexpr (std::is_empty_v<Operation> || kSize > sizeof(state.bytes) ||
                  !std::is_trivially_copyable_v<Operation>) {
      return {};
    } else {
      if constexpr (!kNeedsState)
        if (state.size == 0) return {};
      Array<std::byte, kSize> bytes;
      QUILT_UNROLL
      for (int i = 0; i < kSize; ++i) bytes[i] = state.bytes[i];
      return std::bit_cast<Operation>(bytes);
    }
  }
  template <class Problem, class Accumulator, std::size_t... kIndex>
  QUILT_DEVICE static void Apply(const Group& group, const Work& work, Accumulator& acc,
                                 std::index_sequence<kIndex...> /*indices*/) {
    using T = typename Problem::Target;
    using Value = typename Accumulator::Value;
    const TileLines<Problem, false> columns(group, work);
    Operation operation = OperationOf(group.operation);
    acc.ForEach([&](int i, int j) QUILT_LAMBDA {
      [[maybe_unused]] const int m = work.row + Min(acc.rows[i], work.rows - 1);
      [[maybe_unused]] const int n = columns.base + columns(acc.columns[j]);
      if constexpr (std::is_void_v<Result>) {
        acc(i, j) = operation(acc(i, j), Load<T, Ds>(std::get<kIndex>(group.extras), m, n)...);
      } else {
        std::conditional_t<std::is_same_v<Result, Accumulated>, Value, Result> e{};
        operation(e, acc(i, j), Load<T, Ds>(std::get<kIndex>(group.extras), m, n)...);
        acc(i, j) = static_cast<Value>(e);
      }
    });
  }
  template <class T, class Element>
  QUILT_DEVICE static Element Load(const ExtraTensor& tensor, int m, int n) {
    return T::LoadGlobal(static_cast<const Element*>(tensor.ptr) + m * tensor.stride_m + n * tensor.stride_n);
  }
};

// These overloads are never called. They read an operation's form from its call operator.
template <class Result, class Owner, class... Parameters>
auto Signature(Result (Owner::*)(Parameters...)) -> Result (*)(Parameters...);
template <class Result, class Owner, class... Parameters>
auto Signature(Result (Owner::*)(Parameters...) const) -> Result (*)(Parameters...);
template <class Operation, class Result, class C, class... Ds>
  requires std::is_convertible_v<Result, float> && std::is_arithmetic_v<std::decay_t<C>>
Elementwise<Operation, void, std::decay_t<Ds>...> FormOf(Result (*)(C, Ds...));
template <class Operation, class E, class C, class... Ds>
  requires(!std::is_const_v<E> && std::is_arithmetic_v<std::decay_t<C>>)
Elementwise<Operation, E, std::decay_t<Ds>...> FormOf(void (*)(E&, C, Ds...));
template <class Operation>
auto TraitsOf(Operation*) -> decltype(FormOf<Operation>(Signature(&Operation::operator())));
// A variable stands between, because under HIP a host function's constraint cannot see a device function.
template <class Operation, class... Ds>
inline constexpr bool kWrites = requires(Operation& operation, float& e, const float& c, const Ds&... ds) {
  requires std::is_void_v<decltype(operation(e, c, ds...))>;
};
template <class Operation, class... Ds>
  requires kWrites<Operation, Ds...>
Elementwise<Operation, Accumulated, Ds...> TraitsOf(WithExtras<Operation, Ds...>*);
template <class Operation>
  requires(!requires { &Operation::operator(); } && kWrites<Operation>)
Elementwise<Operation, Accumulated> TraitsOf(const Operation*);
Elementwise<PassThrough, void> TraitsOf(PassThrough*);

template <class Operation>
using OperationTraits = decltype(TraitsOf(std::add_pointer_t<Operation>{}));

}  // namespace detail

}  // namespace quilt
