// Status, the result of every call that can be refused.
#pragma once

#include <cstdint>
#include <ostream>
#include <sstream>
#include <string>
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

// True on success. Otherwise message() names the group, the field and the rule.
class QUILT_NODISCARD Status {
 public:
  Status() = default;
  Status(StatusCode code, std::string message) : code_(code), message_(std::move(message)) {}

  // Implicit, because it stands where CK Tile has a bool.
  operator bool() const { return code_ == StatusCode::kOk; }  // NOLINT(google-explicit-constructor)
  StatusCode code() const { return code_; }
  const std::string& message() const { return message_; }

  friend std::ostream& operator<<(std::ostream& out, const Status& status) {
    return out << (status ? "ok" : status.message_);
  }

 private:
  StatusCode code_ = StatusCode::kOk;
  std::string message_;
};

namespace detail {

template <class... Parts>
std::string Concat(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

}  // namespace detail
}  // namespace quilt

// Returns from the enclosing function if `call` fails.
#define QUILT_TRY(...)                                                                    \
  do {                                                                                    \
    if (::quilt::Status quilt_status = (__VA_ARGS__); !quilt_status) return quilt_status; \
  } while (false)
