// The host side of QuantGroupedGemmKernel checks arguments, sizes a launch and builds the kernel's arguments.
#pragma once

#include "quilt/kernel/plan.hpp"
#include "quilt/kernel/workspace_kernels.hpp"
#include "quilt/partition/groups/descriptor_groups.hpp"
#include "quilt/partition/groups/stacked_groups.hpp"
#include "quilt/problem/overlap.hpp"

namespace quilt::detail {

// Every function takes a list of groups or a stack of them. Sizes need no pointers, so they can be asked for upper
// bounds; they are 0 for arguments that are past the limits.
template <class Composition>
class KernelHost {
  using Pipeline = typename Composition::Pipeline;
  static constexpr Tiling kTiling = Composition::kTiling;
  using T = typename Pipeline::Problem::Target;
  using Maps = typename Pipeline::Maps;
  static constexpr bool kHasMaps = Composition::kValid && !std::is_empty_v<Maps>;

 public:
  static constexpr GemmFormat kFormat = Composition::kFormat;
  // This is QuantGemmTransKernelArg, or for the warp-specialised pipeline a class derived from it.
  using Karg = Descriptor<Maps>;
  using StackedKarg = Stack<Maps>;

  static std::size_t GetWorkSpaceSize(GroupList groups) { return PlanOrNothing(groups).Bytes(); }
  static std::size_t GetWorkSpaceSize(const StackedGemmHostArgs& stack) { return PlanOrNothing(stack).Bytes(); }
  // This is enough for any list of this many groups whose k_batch is 1.
  static std::size_t GetWorkSpaceSize(std::size_t group_count) {
    return group_count * sizeof(Karg) + (kTiling.draws_tickets ? sizeof(Counters) : 0);
  }

  // Returns the number of tiles times their slices of K; for a stack, the most that it can have.
  static int GridSize(GroupList groups) { return PlanOrNothing(groups).ids(); }
  static int GridSize(const StackedGemmHostArgs& stack) { return PlanOrNothing(stack).ids(); }

  static Status IsSupportedArgument(GroupList groups) {
    if (kFormat.options.ragged_k) return Unsupported("a kernel with ragged_k takes only a stack");
    QUILT_TRY(Plan(kTiling).Add(groups));
    QUILT_TRY(CheckEach(groups, [](const Group& group) { return CheckOperands(kFormat, group); }));
    return CheckEach(groups, [](const Group& group) { return CheckFit(group, {}); });
  }
  static Status IsSupportedArgument(const std::vector<Karg>& kargs) {
    std::vector<Group> groups;
    groups.reserve(kargs.size());
    for (const Karg& karg : kargs) groups.push_back(karg.group_karg);
    return IsSupportedArgument(groups);
  }
  static Status IsSupportedArgument(const StackedGemmHostArgs& stack) {
    Plan plan(kTiling);
    QUILT_TRY(plan.Add(stack));
    if (plan.ids() == 0) return {};
    QUILT_TRY(CheckOperands(kFormat, stack));
    if (!kFormat.options.pad_m && (SharesRows(stack) || stack.counts != nullptr))
      return Unsupported("M of each group is known only to the device, and pad_m is off");
    return CheckFit(stack.gemm, GroupStridesOf(kFormat, stack));
  }

  // Returns one descriptor for each group, to be copied to the start of the workspace, with zeros after them.
  // Unsupported groups give descriptors that IsSupportedArgument refuses, and on which the kernel traps.
  static std::vector<Karg> MakeKargs(GroupList groups) {
    std::vector<Karg> kargs(groups.size());
    std::size_t g = 0;
    const auto keep = [&](const Karg& karg) {
      kargs[g++] = karg;
      return Status();
    };
    if (IsSupportedArgument(groups) && ForEachKarg(groups, keep)) return kargs;
    for (g = 0; g < groups.size(); ++g) static_cast<QuantGemmTransKernelArg&>(kargs[g]) = {groups[g], 0, 0, -1};
    return kargs;
  }
  // The kernel takes the result by value. An unsupported stack gives one on which the kernel traps.
  static StackedKarg MakeKargs(const StackedGemmHostArgs& stack) {
    StackedKarg karg;
    if (IsSupportedArgument(stack) && Describe(stack, karg)) return karg;
    karg = StackedKarg{};
    karg.count = -1;
    return karg;
  }

  // Checks the arguments and readies the workspace on `stream`, for a launch of the caller's own.
  static Status Prepare(GroupList groups, Workspace workspace, typename T::Stream stream = {}) {
    QUILT_TRY(IsSupportedArgument(groups));
    QUILT_TRY(CheckWorkspace(workspace, GetWorkSpaceSize(groups), alignof(Karg)));
    QUILT_TRY(CheckApart(kFormat, groups));
    return Upload(groups, workspace, stream);
  }
  static Status Prepare(const StackedGemmHostArgs& stack, Workspace workspace, typename T::Stream stream = {}) {
    QUILT_TRY(IsSupportedArgument(stack));
    QUILT_TRY(CheckWorkspace(workspace, GetWorkSpaceSize(stack), alignof(Counters)));
    QUILT_TRY(CheckApart(kFormat, stack));
    return ClearCounters(PlanOrNothing(stack), workspace, stream);
  }

 private:
  template <class Kernel>
  friend struct Launcher;

  template <class Groups>
  static Plan PlanOrNothing(const Groups& groups) {
    Plan plan(kTiling);
    return plan.Add(groups) ? plan : Plan(kTiling);
  }

  static Status CheckFit(const Group& group, const GroupStrides& group_strides) {
    QUILT_TRY(CheckOptions(kFormat.options, kTiling.tile, group));
    if constexpr (Composition::kValid && requires { &Pipeline::Accepts; }) {
      if (group.M != 0 && group.N != 0) return Pipeline::Accepts(group, FootprintsOf(kFormat, group), group_strides);
    }
    return {};
  }

  template <class Visit>
  static Status ForEachKarg(GroupList groups, Visit visit) {
    const std::int64_t partials = PlanOrNothing(groups).PartialsOffset();
    Plan plan(kTiling);
    for (const Group& group : groups) {
      Karg karg;
      karg.group_karg = WithDefaultStrides(kFormat, group);
      karg.block_start = plan.ids();
      karg.partials_offset = partials + plan.partial_bytes();
      QUILT_TRY(plan.Add(group));
      karg.block_end = plan.ids();
      if constexpr (kHasMaps) QUILT_TRY(karg.maps.Encode(FootprintsOf(kFormat, group), {}, 1));
      QUILT_TRY(visit(karg));
    }
    return {};
  }

  static Status Describe(const StackedGemmHostArgs& stack, StackedKarg& karg) {
    const Plan plan = PlanOrNothing(stack);
    if (plan.ids() == 0) return {};
    const Footprints footprints = FootprintsOf(kFormat, stack.gemm);
    const auto strides = GroupStridesOf(kFormat, stack);
    karg.first = WithDefaultStrides(kFormat, stack.gemm);
    karg.offsets = stack.offsets;
    karg.counts = stack.counts;
    karg.count = static_cast<int>(stack.group_count);
    karg.partials_offset = plan.PartialsOffset();
    karg.blocks = stack.blocks;
    karg.clear_unused_rows = stack.clear_unused_rows;
    if (stack.blocks.groups == nullptr)
      karg.partials_group_bytes = plan.PartialBytes(stack.gemm, stack.offsets != nullptr ? 16 : stack.gemm.M);
    for (int i = 0; i < kOperandCount; ++i) karg.group_bytes[i] = strides[i] * footprints[i].element_bytes;
    for (int i = 0; i < kMaxExtraTensors; ++i) karg.first.extras[i].stride_group *= kFormat.extra_bytes[i];
    if constexpr (kHasMaps) return karg.maps.Encode(footprints, strides, stack.group_count);
    return {};
  }

  static Status Upload(GroupList groups, Workspace workspace, typename T::Stream stream) {
    typename T::Permit permit(workspace.data, workspace.bytes);
    Uploader<T> uploader(workspace.data, stream);
    QUILT_TRY(ForEachKarg(groups, [&](const Karg& karg) { return uploader.Add(karg); }));
    QUILT_TRY(uploader.Flush());
    return ClearCounters(PlanOrNothing(groups), workspace, stream);
  }

  static Status ClearCounters(const Plan& plan, Workspace workspace, typename T::Stream stream) {
    typename T::Permit permit(workspace.data, workspace.bytes);
    return Clear<T>(static_cast<std::byte*>(workspace.data) + plan.CountersOffset(), plan.CounterBytes(), stream);
  }
};

}  // namespace quilt::detail
