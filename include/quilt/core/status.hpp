// Status is the result of every call that can be refused.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>
#include <utility>

#include "quilt/core/attributes.hpp"

namespace quilt {

enum class StatusCode : std::uint8_t {
  kOk,
  kInvalidArgument,  // no kernel could take these arguments; nothing was written
  kUnsupported,      // this kernel cannot take them, but another may; nothing was written
  kWrongDevice,      // the device is not the kernel's target; nothing was written
  kRuntimeError,     // the HIP runtime failed
  kKernelFault,      // the simulator found a fault in the kernel
  kMismatch,         // a result is further from the reference than rounding explains
};

// A Status is true on success. Otherwise message() names the group, the field and the rule.
class QUILT_NODISCARD Status {
 public:
  Status() = default;
  Status(StatusCode code, std::string message) : code_(code), message_(std::move(message)) {}

  // It is implicit, because it stands where CK Tile has a bool.
  operator bool() const { return code_ == StatusCode::kOk; }  // NOLINT(google-explicit-constructor)
  StatusCode code() const { return code_; }
  const std::string& message() const { return message_; }

  template <class Traits>
  friend std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out, const Status& status) {
    return out << (status ? "ok" : status.message_);
  }

 private:
  StatusCode code_ = StatusCode::kOk;
  std::string message_;
};

namespace detail {

// Messages are built from text and whole numbers, and not by streams, which would add seconds to every compilation that
// launches a kernel.
[[gnu::cold, gnu::noinline]] inline void Append(std::string& message, std::string_view part) { message += part; }
[[gnu::cold, gnu::noinline]] inline void Append(std::string& text, std::int64_t part) { text += std::to_string(part); }

template <class... Parts>
std::string Concat(const Parts&... parts) {
  std::string message;
  (Append(message, parts), ...);
  return message;
}

template <class... Parts>
[[gnu::cold]] Status Invalid(const Parts&... parts) {
  return {StatusCode::kInvalidArgument, Concat(parts...)};
}

template <class... Parts>
[[gnu::cold]] Status Unsupported(const Parts&... parts) {
  return {StatusCode::kUnsupported, Concat(parts...)};
}

}  // namespace detail
}  // namespace quilt

// Returns from the enclosing function if `call` fails.
#define QUILT_TRY(...)                                                                    \
  do {                                                                                    \
    if (::quilt::Status quilt_status = (__VA_ARGS__); !quilt_status) return quilt_status; \
  } while (false)
