// These macros hide how compilers differ: one function is device code for a GPU, and ordinary C++ for the simulator.
#pragma once

// Inlines all that a function calls. For AMD, clang inlines nothing else with a branch into a kernel of over 1,100
// basic blocks, so a constexpr function that kernels call needs this if it calls such a one itself.
#if defined(__HIP_DEVICE_COMPILE__) && !defined(__CUDACC__)
#define QUILT_FLATTEN __attribute__((flatten))
#else
#define QUILT_FLATTEN
#endif

#if defined(__HIP__) || defined(__CUDACC__)
#define QUILT_GPU_COMPILER 1
// Marks a function that kernels call. It is always inlined, so that tiles stay in registers.
#define QUILT_DEVICE __attribute__((device, always_inline)) QUILT_FLATTEN inline
// This does the same for a lambda, and goes after its parameter list.
#define QUILT_LAMBDA __attribute__((always_inline)) QUILT_FLATTEN
#define QUILT_UNROLL _Pragma("unroll")
#define QUILT_NO_UNROLL _Pragma("unroll 1")
#else
#define QUILT_GPU_COMPILER 0
#define QUILT_DEVICE inline
#define QUILT_LAMBDA
#define QUILT_UNROLL
#define QUILT_NO_UNROLL
#endif

// Opens the body of a function that adds or multiplies floats, so that it rounds alike under -ffast-math and any
// -ffp-contract. nvcc never reorders floating-point arithmetic.
#if defined(__clang__) && !defined(__CUDACC__)
#define QUILT_ORDERED_MATH _Pragma("clang fp reassociate(off) contract(fast)")
#else
#define QUILT_ORDERED_MATH
#endif

// nvcc takes every assignment to a [[nodiscard]] class for a discarded value.
#if defined(__CUDACC__)
#define QUILT_NODISCARD
#else
#define QUILT_NODISCARD [[nodiscard]]
#endif

// States a rule for a kernel's parts. The member `name` says whether it holds, and compilation fails with `message` if
// it does not. A plain static_assert would make clang discard the class and bury the message under the errors that
// follow. This one is in a function, which naming it as a template argument instantiates.
// NOLINTBEGIN(bugprone-macro-parentheses,readability-identifier-naming)
#define QUILT_RULE(name, message, ...)                        \
  static constexpr bool name = __VA_ARGS__;                   \
  static void name##Check() { static_assert(name, message); } \
  using name##Trigger = std::integral_constant<void (*)(), &name##Check>
// NOLINTEND(bugprone-macro-parentheses,readability-identifier-naming)
