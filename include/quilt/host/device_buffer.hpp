// DeviceBuffer owns memory on a target's device.
#pragma once

#include <memory>
#include <stdexcept>

#include "quilt/problem/host_args.hpp"
#include "quilt/target/target.hpp"

namespace quilt {

// It is meant for examples and tests. Its copies block, and it throws std::runtime_error if the runtime fails. The
// simulator knows its exact bounds.
template <Target T>
class DeviceBuffer {
 public:
  explicit DeviceBuffer(std::size_t bytes = 0) {
    void* data = nullptr;
    if (bytes != 0) Require(T::Allocate(data, bytes));
    data_ = {data, Free{bytes}};
  }

  // Copies any contiguous range, such as a std::vector or a HostTensor.
  template <class Range>
    requires requires(const Range& range) { std::span(range); }
  explicit DeviceBuffer(const Range& host) : DeviceBuffer(std::span(host).size_bytes()) {
    Write(host);
  }

  template <class Element = void>
  Element* data() const {
    return static_cast<Element*>(data_.get());
  }
  std::size_t size() const { return data_ ? data_.get_deleter().bytes : 0; }
  operator Workspace() const { return {data(), size()}; }  // NOLINT(google-explicit-constructor)

  // These copy the whole range, to or from the start of the buffer.
  template <class Range>
  void Write(const Range& host) {
    Copy(data(), std::span(host).data(), std::span(host).size_bytes());
  }
  template <class Range>
  void Read(Range& host) const {
    Copy(std::span(host).data(), data(), std::span(host).size_bytes());
  }

 private:
  static void Require(const Status& status) {
    if (!status) throw std::runtime_error(status.message());
  }

  void Copy(void* to, const void* from, std::size_t bytes) const {
    if (bytes > size())
      throw std::length_error(detail::Concat("cannot copy ", bytes, " bytes with a buffer of ", size()));
    if (bytes != 0) Require(T::Copy(to, from, bytes));
  }

  struct Free {
    std::size_t bytes;
    void operator()(void* data) const { static_cast<void>(T::Free(data)); }
  };
  std::unique_ptr<void, Free> data_;
};

}  // namespace quilt
