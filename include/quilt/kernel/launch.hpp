// Launch checks a kernel's arguments and starts it. It allocates nothing, never synchronizes and copies no operand, so
// it can be captured in a graph. If it refuses, nothing was written.
#pragma once

#include "quilt/kernel/grouped_gemm_kernel.hpp"

namespace quilt {

struct LaunchOptions {
  bool persistent = true;  // as many workgroups as run at once, and otherwise one for each tile
  int max_workgroups = 0;  // 0 sets no cap
};

namespace detail {

// AMD counts a grid's threads in 32 bits.
constexpr int Capped(std::int64_t wanted, int max_workgroups) {
  return static_cast<int>(Min<std::int64_t>(wanted, max_workgroups != 0 ? Min(max_workgroups, 1 << 21) : 1 << 21));
}

// This says how to start one of the small kernels, whose workgroups take further work if there is more.
template <class T>
struct SmallLaunch {
  typename T::Stream stream;
  int max_workgroups;     // 0 sets no cap
  bool overlaps = false;  // as in LaunchShape

  template <class... Arguments>
  Status operator()(void (*kernel)(Arguments...), std::int64_t wanted, int threads,
                    const std::type_identity_t<Arguments>&... arguments) const {
    QUILT_TRY(CheckRange("max_workgroups", max_workgroups, 0, INT32_MAX));
    QUILT_TRY(T::CheckDevice());
    if (wanted == 0) return {};
    return T::Launch(kernel, {Capped(wanted, max_workgroups), threads, stream, overlaps}, arguments...);
  }
};

// Tells the simulator which host memory the operands cover.
template <class Permit>
void Allow(Permit& permit, const GemmFormat& format, const StackedGemmHostArgs& stack) {
  const Group& group = stack.gemm;
  if (group.M == 0 || group.N == 0) return;
  const Footprints footprints = FootprintsOf(format, group);
  const auto strides = GroupStridesOf(format, stack);
  for (int i = 0; i < kOperandCount; ++i)
    permit.Add(footprints[i].data, footprints[i].Bytes(stack.group_count, strides[i]));
  for (int i = 0; i < kMaxExtraTensors && format.extra_bytes[i] != 0; ++i) {
    const ExtraTensor& extra = group.extras[i];
    const std::int64_t last =
        (group.M - 1) * extra.stride_m + (group.N - 1) * extra.stride_n + (stack.group_count - 1) * extra.stride_group;
    permit.Add(extra.ptr, (last + 1) * format.extra_bytes[i]);
  }
  for (const std::int32_t* table : {stack.offsets, stack.counts}) {
    if (table != nullptr) permit.Add(table, stack.group_count * sizeof(std::int32_t));
  }
  if (const RowBlocks& blocks = stack.blocks; blocks.groups != nullptr) {
    permit.Add(blocks.groups,
               CeilDiv(group.M, blocks.per_row ? 1 : static_cast<int>(blocks.rows)) * sizeof(std::int32_t));
    if (blocks.used_rows != nullptr) permit.Add(blocks.used_rows, sizeof(std::int32_t));
  }
}

// A layer clears this much of its products' workspace for the counters of both, which never use a k_batch.
inline constexpr int kLayerCounterBytes = 256 + 2 * 2048 * sizeof(int);

// TunedGemm and FusedMoe know these things of a stack's launch.
struct Context {
  bool tickets_pay = true;
  Pending pending = Pending::kNothing;  // if anything is, then a layer has cleared the counters
};

// Starts a kernel whose arguments are supported.
template <class Kernel>
struct Launcher {
  using T = typename Kernel::Target;
  using Stream = typename T::Stream;

  static Status Start(GroupList groups, Workspace workspace, Stream stream, const LaunchOptions& options,
                      Context /*context*/ = {}) {
    const Plan plan = Kernel::PlanOrNothing(groups);
    LaunchShape<Stream> shape{};
    QUILT_TRY(Shape(ListEntry<Kernel>, plan, stream, options, shape));
    if (plan.ids() == 0) return {};
    QUILT_TRY(CheckWorkspace(workspace, plan.Bytes(), alignof(typename Kernel::Karg)));
    QUILT_TRY(CheckApart(Kernel::kFormat, groups));
    typename T::Permit permit(workspace.data, workspace.bytes);
    for (const Group& group : groups) Allow(permit, Kernel::kFormat, {group});
    QUILT_TRY(Kernel::Upload(groups, workspace, stream));
    return T::Launch(ListEntry<Kernel>, shape, workspace.data, static_cast<int>(groups.size()));
  }

  static Status Start(const StackedGemmHostArgs& stack, Workspace workspace, Stream stream,
                      const LaunchOptions& options, Context context = {}) {
    const Plan plan = Kernel::PlanOrNothing(stack);
    LaunchShape<Stream> shape{};
    QUILT_TRY(Shape(StackEntry<Kernel>, plan, stream, options, shape));
    if (plan.ids() == 0) return {};
    QUILT_TRY(CheckWorkspace(workspace, plan.Bytes(), alignof(Counters)));
    QUILT_TRY(CheckApart(Kernel::kFormat, stack));
    typename T::Permit permit(workspace.data, workspace.bytes);
    Allow(permit, Kernel::kFormat, stack);
    typename Kernel::StackedKarg karg;
    QUILT_TRY(Kernel::Describe(stack, karg));
    const bool only_ticket = plan.Bytes() == sizeof(Counters);
    const bool needs_workspace = !only_ticket || (context.tickets_pay && shape.workgroups != plan.ids());
    if (context.pending != Pending::kNothing) {
      karg.pending = context.pending;
      karg.partials_offset += kLayerCounterBytes - plan.CounterBytes();
    } else if (needs_workspace) {
      QUILT_TRY(Kernel::ClearCounters(plan, workspace, stream));
    }
    shape.overlaps = context.pending != Pending::kNothing || (needs_workspace && shape.overlaps);
    return T::Launch(StackEntry<Kernel>, shape, karg, needs_workspace ? workspace.data : nullptr);
  }

 private:
  template <class Entry>
  static Status Shape(Entry entry, const Plan& plan, Stream stream, const LaunchOptions& options,
                      LaunchShape<Stream>& shape) {
    int resident = 0;
    QUILT_TRY(T::Capacity(entry, Kernel::kBlockSize, resident));
    const int wanted = options.persistent ? Min(resident, plan.Workgroups()) : plan.ids();
    shape = {Capped(wanted, options.max_workgroups), Kernel::kBlockSize, stream, /*overlaps=*/plan.CounterBytes() != 0};
    return CheckRange("max_workgroups", options.max_workgroups, 0, INT32_MAX);
  }
};

template <class Kernel, class Groups>
Status CheckAndStart(const Groups& groups, Workspace workspace, typename Kernel::Target::Stream stream,
                     const LaunchOptions& options) {
  const Status status = Kernel::IsSupportedArgument(groups);
  if constexpr (requires { typename Kernel::Pipeline::Fallback; }) {
    using Fallback = QuantGroupedGemmKernel<typename Kernel::Partitioner, typename Kernel::Pipeline::Fallback,
                                            typename Kernel::Epilogue, Kernel::kQuantType>;
    if (status.code() == StatusCode::kUnsupported) return CheckAndStart<Fallback>(groups, workspace, stream, options);
  }
  return status ? Launcher<Kernel>::Start(groups, workspace, stream, options) : status;
}

}  // namespace detail

// The workspace holds at least Kernel::GetWorkSpaceSize(groups) bytes, and belongs to the launch until it ends.
template <class Kernel>
Status Launch(std::span<const QuantGroupedGemmHostArgs> groups, Workspace workspace,
              typename Kernel::Target::Stream stream = {}, const LaunchOptions& options = {}) {
  return detail::CheckAndStart<Kernel>(groups, workspace, stream, options);
}

template <class Kernel>
Status Launch(const StackedGemmHostArgs& groups, Workspace workspace, typename Kernel::Target::Stream stream = {},
              const LaunchOptions& options = {}) {
  return detail::CheckAndStart<Kernel>(groups, workspace, stream, options);
}

// Starts a QUILT_GLOBAL function of your own on any target, the simulator included.
template <Target T, class... Arguments>
Status LaunchKernel(void (*kernel)(Arguments...), int workgroups, int threads, typename T::Stream stream,
                    const std::type_identity_t<Arguments>&... arguments) {
  QUILT_TRY(detail::CheckRange("workgroups", workgroups, 0, kMaxTiles));
  QUILT_TRY(detail::CheckRange("threads", threads, 1, 1024));
  if (workgroups == 0) return {};
  return T::Launch(kernel, {workgroups, threads, stream}, arguments...);
}

}  // namespace quilt
