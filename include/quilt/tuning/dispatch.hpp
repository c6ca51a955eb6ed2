// WithDeviceTarget picks, in a program built for several chips, the one that the current device is.
#pragma once

#include "quilt/target/target.hpp"

namespace quilt {

// Returns body(T{}), a Status, for the T among Targets whose name the device has.
//   WithDeviceTarget<Gfx942, Gfx950>([&]<class T>(T) { return Launch<Kernel<T>>(groups, workspace, stream); });
template <Target... Targets, class Body>
Status WithDeviceTarget(Body body) {
  detail::DeviceFacts device;
  QUILT_TRY(std::tuple_element_t<0, std::tuple<Targets...>>::QueryDevice(device));
  Status status;
  const auto try_target = [&]<class T>(T target) {
    if (device.name != T::kName) return false;
    status = body(target);
    return true;
  };
  if ((try_target(Targets{}) || ...)) return status;
  const std::string names = (detail::Concat(", ", Targets::kName) + ...);
  return {StatusCode::kWrongDevice, detail::Concat("target: the device is ", device.name,
                                                   ", but this program has kernels only for", names.substr(1))};
}

}  // namespace quilt
