// TunedGemm: the tuned path. It picks among a target's preset kernels by the shape of the launch.
#pragma once

#include "quilt/host/batch_invariance.hpp"
#include "quilt/host/cost_model.hpp"
#include "quilt/host/preset_parts.hpp"
#include "quilt/host/presets.hpp"
#include "quilt/kernel/launch.hpp"

namespace quilt {

struct TuningOptions {
  std::int64_t expected_rows = 0;  // of the mean group, if only the device knows them; 0 takes the most there can be
  std::string_view preset{};       // forces the one of this name
  LaunchOptions launch{};
  // A row's bits do not depend on the other rows, their number or their order. A's rows must be aligned to 16 bytes.
  bool batch_invariant = false;
};

namespace detail {

template <Target T, class A, class B, class C, QuantType kQuant, bool kGated>
class PresetGemm {
  static constexpr GemmFormat kFormat = {kDataTypeOf<A>, kDataTypeOf<B>, kDataTypeOf<C>, kQuant};
  template <int kIndex>
  using Kernel = typename PresetParts<T, A, B, C, kQuant, kGated, kIndex>::Kernel;

 public:
  static constexpr auto kPresets = NamedPresets<T, A, B, kQuant, kGated>();

  // Enough for whichever preset is picked.
  template <class Groups>
  static std::size_t GetWorkSpaceSize(const Groups& groups) {
    std::size_t bytes = 0;
    ForEachPreset([&]<int kIndex>() { bytes = Max(bytes, Kernel<kIndex>::GetWorkSpaceSize(groups)); });
    return bytes;
  }

  // Finds the index of the preset that Launch would take, or why there is none.
  template <class Groups>
  static Status Choose(const Groups& groups, const TuningOptions& options, int& chosen) {
    QUILT_TRY(CheckRange("expected_rows", options.expected_rows, 0, kMaxExtent));
    DeviceFacts device;
    QUILT_TRY(T::QueryDevice(device));
    Workload workload = WorkloadOf(groups, options.expected_rows);
    if (options.batch_invariant) workload.k_batch = Max(workload.k_batch, 1.0);
    const Preset* model = nullptr;
    bool alone = false;
    if (options.batch_invariant) {
      QUILT_TRY(CheckInvariance(kFormat, groups, alone));
      if (options.preset.empty()) model = &InvariantPreset(kPresets, alone);
    }
    std::string names;
    Status refusal;
    double least = 0;
    chosen = -1;
    ForEachPreset([&]<int kIndex>() {
      constexpr Preset kPreset = kPresets[kIndex];
      if (model != nullptr && (alone ? model->name != kPreset.name : !SumAlike(*model, kPreset))) return;
      if (!options.preset.empty() && options.preset != kPreset.name) {
        names += Concat(kIndex == 0 ? "" : ", ", kPreset.name);
      } else if (const double cost = Cost<T>(kPreset, kFormat, workload, device.compute_units);
                 chosen < 0 || cost < least) {
        if (refusal = Kernel<kIndex>::IsSupportedArgument(groups); !refusal) return;
        chosen = kIndex;
        least = cost;
      }
    });
    if (chosen >= 0) return {};
    return refusal ? Invalid("preset (", options.preset, ") is not one of ", names) : refusal;
  }

  template <class Groups>
  static Status Launch(const Groups& groups, Workspace workspace, typename T::Stream stream = {},
                       const TuningOptions& options = {}) {
    if (options.batch_invariant) return Start(WithoutStreamK(groups), workspace, stream, options);
    return Start(groups, workspace, stream, options);
  }

 private:
  template <class Groups>
  static Status Start(const Groups& groups, Workspace workspace, typename T::Stream stream,
                      const TuningOptions& options) {
    int chosen = 0;
    QUILT_TRY(Choose(groups, options, chosen));
    const bool tickets = TicketsPay(kFormat, WorkloadOf(groups, options.expected_rows));
    Status status;
    ForEachPreset([&]<int kIndex>() {
      if (chosen == kIndex)
        status = Launcher<Kernel<kIndex>>::Start(groups, workspace, stream, options.launch, tickets);
    });
    return status;
  }

  template <int kIndex = 0, class Visit>
  static void ForEachPreset(Visit visit) {
    visit.template operator()<kIndex>();
    if constexpr (kIndex + 1 < kPresets.size()) ForEachPreset<kIndex + 1>(visit);
  }
};

}  // namespace detail

// K is contiguous in A and B, and C is row-major. Groups are a list or a stack, as for quilt::Launch.
template <Target T, class A, class B, class C, QuantType kQuant>
class TunedGemm : public detail::PresetGemm<T, A, B, C, kQuant, false> {
 public:
  // The kernel of kPresets[kIndex].
  template <int kIndex>
  using Kernel = typename detail::PresetParts<T, A, B, C, kQuant, false, kIndex>::Kernel;
};

}  // namespace quilt
