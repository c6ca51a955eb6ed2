// Simulated<T> is any target on the CPU. It runs the same kernel source with a fiber for each lane, and a launch fails
// with the place of any LDS race, access out of bounds, divergent barrier or deadlock. Link quilt::sim.
#pragma once

#include "quilt/target/sim/amd.hpp"
#include "quilt/target/sim/hopper.hpp"

namespace quilt {

// Its device memory is host memory, and its launches end before they return.
template <Target T>
struct Simulated
    : T::Traits,
      detail::sim::Heap,
      std::conditional_t<T::kFamily == detail::Family::kHopper, detail::sim::HopperDevice<typename T::Traits>,
                         detail::sim::AmdDevice<typename T::Traits>> {
  using Traits = typename T::Traits;
  using Stream = void*;
  using Permit = detail::sim::Permit;
  static constexpr bool kLaunchable = true;
  static constexpr bool kCompiling = true;

  static Status Copy(void* to, const void* from, std::size_t bytes) {
    if (bytes != 0) std::memcpy(to, from, bytes);
    return {};
  }
  static Status Synchronize(Stream /*stream*/ = {}) { return {}; }
  static Status CheckDevice() { return {}; }
  static Status QueryDevice(detail::DeviceFacts& facts) {
    facts = {std::string(T::kName), std::max(Simulator::options.compute_units, 1)};
    return {};
  }

  template <class... Arguments>
  static Status Capacity(void (* /*kernel*/)(Arguments...), int /*threads*/, int& workgroups) {
    workgroups = std::max(Simulator::options.compute_units, 1);
    return {};
  }

  template <class... Arguments>
  static Status Launch(void (*kernel)(Arguments...), const detail::LaunchShape<Stream>& shape,
                       const std::type_identity_t<Arguments>&... arguments) {
    return detail::sim::RunGrid(
        {shape.workgroups, shape.threads, T::kWaveSize, T::kLdsBytes, T::kLdsBanks, shape.overlaps},
        [&] { kernel(arguments...); });
  }
};

}  // namespace quilt
