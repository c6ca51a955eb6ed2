// QuantGroupedGemmKernel composes a partitioner, a pipeline and an epilogue into one persistent kernel, which
// multiplies any number of groups. concepts.hpp describes the parts, and launch.hpp starts the kernel.
#pragma once

#include "quilt/kernel/composition.hpp"
#include "quilt/kernel/kernel_host.hpp"
#include "quilt/kernel/unused_rows.hpp"
#include "quilt/quant/final_scaling.hpp"

namespace quilt {
namespace detail {

struct FromHost {};
template <class Groups>
struct Over {};  // a kind of groups that only the library makes

template <class Kernel>
QUILT_GLOBAL_RESIDENT(Kernel::kBlockSize, Kernel::Target::kWaveSize, Kernel::Problem::kShape.resident)
void ListEntry(const void* workspace, int group_count) {
  Kernel{}(FromHost{}, workspace, group_count);
}

template <class Kernel>
QUILT_GLOBAL_RESIDENT(Kernel::kBlockSize, Kernel::Target::kWaveSize, Kernel::Problem::kShape.resident)
void StackEntry(QUILT_GRID_CONSTANT const typename Kernel::StackedKarg karg, void* workspace) {
  Kernel{}(karg, workspace);
}

}  // namespace detail

template <class TilePartitioner, class GemmPipeline, class EpiloguePipeline, QuantType kQuant>
class QuantGroupedGemmKernel
    : public detail::KernelHost<detail::Composition<TilePartitioner, GemmPipeline, EpiloguePipeline, kQuant>> {
  using Parts = detail::Composition<TilePartitioner, GemmPipeline, EpiloguePipeline, kQuant>;
  using T = typename Parts::Problem::Target;
  using Numerics = typename Parts::Numerics;
  using Roles = typename Parts::Pipeline::template Roles<Numerics, typename Parts::Epilogue>;
  using Maps = typename Parts::Pipeline::Maps;

  QUILT_RULE(kFitsLds,
             "this tile needs more LDS than the target has; use a smaller block, or a pipeline with one buffer",
             !Parts::kValid || sizeof(typename Roles::Lds) <= T::kLdsBytes);

 public:
  using Partitioner = typename Parts::Partitioner;
  using Pipeline = typename Parts::Pipeline;
  using Epilogue = typename Parts::Epilogue;
  using Problem = typename Pipeline::Problem;
  using Target = T;
  static constexpr QuantType kQuantType = kQuant;
  static constexpr int kBlockSize = Pipeline::kThreads;

  static std::string GetName() {
    return detail::Concat("quilt_", T::kName, "_", Pipeline::kName, "_", NameOf(Problem::kAType), "_",
                          NameOf(Problem::kBType), "_", NameOf(Problem::kCType), "_", NameOf(kQuant), "_",
                          Problem::kTileM, "x", Problem::kTileN, "x", Problem::kTileK);
  }
  static constexpr int BlockSize() { return kBlockSize; }
  // The kernel declares its own LDS, so launch it with no dynamic shared memory.
  static constexpr std::size_t GetSmemSize() { return sizeof(typename Roles::Lds); }

  // Returns the most workgroups that the current device runs at once, or 0 if it is not this kernel's target. It is a
  // template so that only its callers compile the entry point that it measures.
  template <class Kernel = QuantGroupedGemmKernel>
  static int MaxOccupancyGridSize(typename T::Stream /*stream*/ = {}) {
    int workgroups = 0;
    return T::Capacity(detail::ListEntry<Kernel>, kBlockSize, workgroups) ? workgroups : 0;
  }

  // Any __global__ function may call these, with a grid of any size along x. They trap without BlockSize() threads.
  // The workspace starts with `group_count` descriptors.
  QUILT_DEVICE void operator()(const void* workspace, int group_count) const {
    Run<detail::DescriptorGroups<Parts, false>>(workspace, group_count);
  }
  QUILT_DEVICE void operator()(detail::FromHost /*tag*/, const void* workspace, int group_count) const {
    Run<detail::DescriptorGroups<Parts, true>>(workspace, group_count);
  }
  // `karg` must be a QUILT_GRID_CONSTANT parameter of that function.
  QUILT_DEVICE void operator()(const detail::Stack<Maps>& karg, void* workspace) const {
    constexpr GemmOptions kOptions = Problem::kOptions;
    constexpr bool kAnyOffsets =
        kOptions.a_layout == Layout::kColumnMajor && kOptions.b_layout == Layout::kRowMajor && !Numerics::kBlocks;
    Run<std::conditional_t<kOptions.ragged_k, detail::RaggedGroups<T, Maps, kAnyOffsets ? 1 : 128>,
                           detail::StackedGroups<T, Maps>>>(karg, workspace);
  }

  template <class Groups, class Argument>
  QUILT_DEVICE void operator()(detail::Over<Groups> /*kind*/, const Argument& argument) const {
    Run<Groups>(argument);
  }

 private:
  // This is the one body of all the entries. It makes its Groups from the arguments.
  template <class Groups, class... Arguments>
  QUILT_DEVICE static void Run(const Arguments&... arguments) {
    if constexpr (T::kCompiling && Parts::kValid && kFitsLds) {
      if (T::WorkgroupSize() != kBlockSize) T::Trap();
      const Groups groups(arguments...);
      const auto finish = [&](const Work& work, auto& acc, auto& waves) QUILT_LAMBDA {
        const detail::Group group = groups.View(work.group);
        if constexpr (Problem::kOptions.split_k) {
          if (!detail::CombineSlices<Partitioner>(groups, group, work, acc, waves)) return;
        }
        auto scaled = detail::FinalScaling<Numerics>::Apply(group, work, acc, waves);
        Parts::Elementwise::template Apply<Problem>(group, work, scaled);
        Epilogue::Store(group, work, scaled, waves);
      };
      Roles::WithRole(T::template Lds<typename Roles::Lds>(), groups, [&](auto& role) QUILT_LAMBDA {
        detail::Walk<Partitioner, Groups, Numerics::kSliceUnit> walk(groups, Begin(Parts{}, groups, role));
        Roles::Play(role, groups, walk, finish);
      });
    } else if constexpr (Parts::kValid) {
      T::Trap();
    }
  }
};

// The same kernel does one plain or batched GEMM with no scales, when it is launched with GemmHostArgs.
template <class TilePartitioner, class GemmPipeline, class EpiloguePipeline>
using GemmKernel = QuantGroupedGemmKernel<TilePartitioner, GemmPipeline, EpiloguePipeline, QuantType::NoQuant>;

}  // namespace quilt
