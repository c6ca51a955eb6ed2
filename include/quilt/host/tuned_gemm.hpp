// TunedGemm: the tuned path. It picks among a target's preset kernels by the shape of the launch.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

#include "quilt/core/status.hpp"
#include "quilt/epilogue/cshuffle.hpp"
#include "quilt/kernel/grouped_gemm_kernel.hpp"
#include "quilt/kernel/launch.hpp"
#include "quilt/partition/ticket_partitioner.hpp"
#include "quilt/pipeline/comp_v3.hpp"
#include "quilt/pipeline/mem.hpp"
#include "quilt/pipeline/warp_specialized.hpp"
#include "quilt/problem/gemm_problem.hpp"

namespace quilt {

namespace detail {

// Each target has a kernel for groups of many rows, one for few, and a general one for what those two refuse.
template <class T, class Input, class Output, QuantType kQuant, bool kAsyncUnits = T::kAsyncUnits>
struct Presets {
  template <int kM, int kN, int kWavesM, int kWavesN, bool kSplitK = true>
  using Problem = GemmProblem<T, Input, Input, Output,
                              TileShape{.block = {kM, kN, 128 / sizeof(Input)}, .waves = {kWavesM, kWavesN, 1}},
                              GemmOptions{.split_k = kSplitK}>;
  template <class Pipeline>
  using Compose = QuantGroupedGemmKernel<TicketTilePartitioner<typename Pipeline::Problem>, Pipeline,
                                         CShuffleEpilogue<typename Pipeline::Problem>, kQuant>;

  static constexpr int kFewRows = 32;
  using General = Compose<CompV3Pipeline<Problem<128, 128, 128 / T::kWaveSize, 2>>>;
  using Many = General;
  using Few = Compose<MemPipeline<Problem<32, 128, 1, 4>>>;
};

template <class T, class Input, class Output, QuantType kQuant>
struct Presets<T, Input, Output, kQuant, true> {
  using Portable = Presets<T, Input, Output, kQuant, false>;
  template <int kN>
  using Specialized = typename Portable::template Compose<
      WarpSpecializedPipeline<typename Portable::template Problem<256, kN, 4, 2, false>>>;

  // Up to here a launch is bound by reading B, and narrow tiles end more evenly.
  static constexpr int kFewRows = 64;
  using General = typename Portable::General;
  using Many = Specialized<128>;
  using Few = Specialized<64>;
};

}  // namespace detail

// A and B have one type and K contiguous, and C is row-major. Groups are a list or a stack, as for quilt::Launch.
template <Target T, class Input, class Output, QuantType kQuant>
class TunedGemm {
  using Presets = detail::Presets<T, Input, Output, kQuant>;
  using Many = typename Presets::Many;
  using Few = typename Presets::Few;
  using General = typename Presets::General;

 public:
  // Enough for whichever kernel is picked.
  template <class Groups>
  static std::size_t GetWorkSpaceSize(const Groups& groups) {
    return detail::Max(detail::Max(Many::GetWorkSpaceSize(groups), Few::GetWorkSpaceSize(groups)),
                       General::GetWorkSpaceSize(groups));
  }

  template <class Groups>
  static Status Launch(const Groups& groups, Workspace workspace, typename T::Stream stream = {},
                       const LaunchOptions& options = {}) {
    const auto start = [&]<class Kernel>(std::type_identity<Kernel>) {
      const Status status = Kernel::IsSupportedArgument(groups);
      if (status.code() == StatusCode::kUnsupported) return quilt::Launch<General>(groups, workspace, stream, options);
      return status ? detail::Launcher<Kernel>::Start(groups, workspace, stream, options) : status;
    };
    return MeanRows(groups) <= Presets::kFewRows ? start(std::type_identity<Few>{}) : start(std::type_identity<Many>{});
  }

 private:
  static std::int64_t MeanRows(const StackedGemmHostArgs& stack) {
    return stack.offsets != nullptr ? stack.gemm.M / detail::Max<std::int64_t>(stack.group_count, 1) : stack.gemm.M;
  }
  static std::int64_t MeanRows(std::span<const QuantGroupedGemmHostArgs> groups) {
    std::int64_t rows = 0;
    for (const QuantGroupedGemmHostArgs& group : groups)
      rows += detail::Min(detail::Max<std::int64_t>(group.M, 0), kMaxExtent);
    return rows / detail::Max<std::int64_t>(std::ssize(groups), 1);
  }
};

}  // namespace quilt
