// A Fiber is a function that runs on a stack of its own, and can be left and taken up again.
#pragma once

#include <boost/context/fiber.hpp>
#include <boost/context/pooled_fixedsize_stack.hpp>

#include <functional>

#include "quilt/core/core.hpp"

// AddressSanitizer must be told of every change of stack. These are null in a program that is not linked with it.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-redundant-declaration)
extern "C" {
[[gnu::weak]] void __sanitizer_start_switch_fiber(void** fake_stack, const void* bottom, std::size_t size);
[[gnu::weak]] void __sanitizer_finish_switch_fiber(void* fake_stack, const void** old_bottom, std::size_t* old_size);
[[gnu::weak]] void __asan_unpoison_memory_region(const volatile void* begin, std::size_t size);
}
// NOLINTEND(bugprone-reserved-identifier,readability-redundant-declaration)

namespace quilt::detail::sim {

// Its function must have returned before it is destroyed.
class Fiber {
 public:
  void Start(std::function<void()> body) {
    // The size is no power of two, or the tops of all stacks would share a few cache sets.
    static thread_local boost::context::pooled_fixedsize_stack stacks(256 * 1024 + 1600);
    const boost::context::stack_context stack = stacks.allocate();
    other_bottom_ = static_cast<const std::byte*>(stack.sp) - stack.size;
    other_size_ = stack.size;
    if (Sanitized()) __asan_unpoison_memory_region(other_bottom_, other_size_);
    other_ = {std::allocator_arg, boost::context::preallocated(stack.sp, stack.size, stack),
              boost::context::pooled_fixedsize_stack(stacks),
              [this, body = std::move(body)](boost::context::fiber&& caller) {
                other_ = std::move(caller);
                if (Sanitized()) __sanitizer_finish_switch_fiber(nullptr, &other_bottom_, &other_size_);
                body();
                if (Sanitized()) __sanitizer_start_switch_fiber(nullptr, other_bottom_, other_size_);
                return std::move(other_);
              }};
  }

  // Switches into the fiber from outside, or out of it from within.
  void Switch() {
    void* fake_stack = nullptr;
    if (Sanitized()) __sanitizer_start_switch_fiber(&fake_stack, other_bottom_, other_size_);
    other_ = std::move(other_).resume();
    if (Sanitized()) __sanitizer_finish_switch_fiber(fake_stack, &other_bottom_, &other_size_);
  }

 private:
  static bool Sanitized() { return __sanitizer_start_switch_fiber != nullptr; }

  boost::context::fiber other_;  // whichever side is not running, and its stack
  const void* other_bottom_ = nullptr;
  std::size_t other_size_ = 0;
};

}  // namespace quilt::detail::sim
