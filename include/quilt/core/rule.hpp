// QUILT_RULE states a rule that a kernel's parts must meet at compile time.
#pragma once

#include <type_traits>

// Declares the member `name`, which says whether the condition holds, and fails with `message` if it does not.
// A plain static_assert would make clang discard the class and bury the message under the errors that follow. This
// one is in a function, which naming it as a template argument instantiates.
// NOLINTBEGIN(bugprone-macro-parentheses,readability-identifier-naming)
#define QUILT_RULE(name, message, ...)                        \
  static constexpr bool name = __VA_ARGS__;                   \
  static void name##Check() { static_assert(name, message); } \
  using name##Trigger = std::integral_constant<void (*)(), &name##Check>
// NOLINTEND(bugprone-macro-parentheses,readability-identifier-naming)
