// HipRuntime is the host side of every real GPU.
#pragma once

#include <map>

#include "quilt/target/target.hpp"

#if defined(__CUDACC__)
#include "quilt/target/nvptx/hip_api.hpp"
#endif

namespace quilt::detail {

// Only the simulator needs to be told which memory a launch may touch.
struct NoPermit {
  explicit NoPermit(const void* /*data*/ = nullptr, std::size_t /*bytes*/ = 0) {}
  static void Add(const void* /*data*/, std::size_t /*bytes*/) {}
};

// This is the runtime of a GPU that this compiler cannot build for. Simulated<T> still takes its constants. GemmProblem
// refuses such a target; these declarations keep that the only error.
struct NoRuntime {
  using Stream = void*;
  using Permit = NoPermit;
  template <class Kernel>
  static Status Capacity(Kernel kernel, int threads, int& workgroups);
  template <class Kernel, class... Arguments>
  static Status Launch(Kernel kernel, const LaunchShape<Stream>& shape, const Arguments&... arguments);
  static constexpr bool kLaunchable = false;
  static constexpr bool kCompiling = false;
};

#if QUILT_GPU_COMPILER

inline Status Check(hipError_t error, std::string_view call) {
  if (error == hipSuccess) return {};
  return {StatusCode::kRuntimeError, Concat(call, ": ", hipGetErrorString(error))};
}

// `Vendor` gives the architecture's name (kName, NameOf) and may launch in its own way.
template <class Vendor>
struct HipRuntime {
  using Stream = hipStream_t;
  using Permit = NoPermit;
  static constexpr bool kLaunchable = true;

  static Status Allocate(void*& data, std::size_t bytes) { return Check(hipMalloc(&data, bytes), "hipMalloc"); }
  static Status Free(void* data) { return Check(hipFree(data), "hipFree"); }
  static Status Copy(void* to, const void* from, std::size_t bytes) {
    return Check(hipMemcpy(to, from, bytes, hipMemcpyDefault), "hipMemcpy");
  }
  static Status Synchronize(Stream stream = {}) { return Check(hipStreamSynchronize(stream), "hipStreamSynchronize"); }

  // Asking is slow, so answers are kept.
  static Status QueryDevice(DeviceFacts& facts) {
    static thread_local std::vector<DeviceFacts> known;
    int device = 0;
    QUILT_TRY(Check(hipGetDevice(&device), "hipGetDevice"));
    known.resize(Max<std::size_t>(known.size(), device + 1));
    if (known[device].name.empty()) {
      hipDeviceProp_t properties{};
      QUILT_TRY(Check(hipGetDeviceProperties(&properties, device), "hipGetDeviceProperties"));
      known[device] = {std::string(Vendor::NameOf(properties)), properties.multiProcessorCount};
    }
    facts = known[device];
    return {};
  }

  static Status CheckDevice() {
    DeviceFacts facts;
    QUILT_TRY(QueryDevice(facts));
    if (facts.name == Vendor::kName) return {};
    return {StatusCode::kWrongDevice,
            Concat("target: the kernel is for ", Vendor::kName, ", but the device is ", facts.name)};
  }

  // Finds how many workgroups of `kernel` the current device holds at once.
  template <class... Arguments>
  static Status Capacity(void (*kernel)(Arguments...), int threads, int& workgroups) {
    static thread_local std::map<std::pair<const void*, int>, int> known;
    std::pair key(reinterpret_cast<const void*>(kernel), 0);
    QUILT_TRY(Check(hipGetDevice(&key.second), "hipGetDevice"));
    if (known[key] == 0) QUILT_TRY(AskCapacity(key.first, threads, known[key]));
    workgroups = known[key];
    return {};
  }

  template <class... Arguments>
  static Status Launch(void (*kernel)(Arguments...), const LaunchShape<Stream>& shape,
                       const std::type_identity_t<Arguments>&... arguments) {
    std::array<void*, sizeof...(Arguments)> pointers = {const_cast<Arguments*>(&arguments)...};
    return Check(Vendor::Start(reinterpret_cast<const void*>(kernel), shape, pointers.data()), "kernel launch");
  }

 private:
  static Status AskCapacity(const void* entry, int threads, int& workgroups) {
    DeviceFacts facts;
    QUILT_TRY(CheckDevice());
    QUILT_TRY(QueryDevice(facts));
    hipFuncAttributes attributes{};
    QUILT_TRY(Check(hipFuncGetAttributes(&attributes, entry), "hipFuncGetAttributes"));
    // Built for another architecture, a kernel is a bare trap, which takes no LDS.
    if (attributes.sharedSizeBytes == 0)
      return {StatusCode::kWrongDevice, Concat("target: this program was not compiled for ", Vendor::kName)};
    int per_unit = 0;
    QUILT_TRY(Check(hipOccupancyMaxActiveBlocksPerMultiprocessor(&per_unit, entry, threads, 0), "occupancy query"));
    if constexpr (requires { Vendor::Resident(0, 0, 0); })
      per_unit =
          Max(per_unit, Vendor::Resident(attributes.numRegs, static_cast<int>(attributes.sharedSizeBytes), threads));
    workgroups = facts.compute_units * Max(per_unit, 1);
    return {};
  }
};

#endif

}  // namespace quilt::detail
