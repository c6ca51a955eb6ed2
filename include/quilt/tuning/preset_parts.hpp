// Composes the kernel that a Preset describes.
#pragma once

#include <tuple>

#include "quilt/epilogue/cshuffle.hpp"
#include "quilt/epilogue/fused.hpp"
#include "quilt/kernel/grouped_gemm_kernel.hpp"
#include "quilt/partition/stream_k_partitioner.hpp"
#include "quilt/partition/ticket_partitioner.hpp"
#include "quilt/partition/xcd_partitioner.hpp"
#include "quilt/pipeline/comp_v3.hpp"
#include "quilt/pipeline/comp_v4.hpp"
#include "quilt/pipeline/mem.hpp"
#include "quilt/pipeline/ping_pong.hpp"
#include "quilt/pipeline/sm90/warp_specialized.hpp"
#include "quilt/tuning/presets.hpp"

namespace quilt::detail {

template <class Pipeline>
struct PresetPartitioner {
  using Problem = typename Pipeline::Problem;
  using T = typename Problem::Target;
  // Tickets pay where a tile's time follows its rows. Elsewhere all tiles take the same, and dies matter more.
  // A band of A must stay in L2 while B streams past it.
  static constexpr int kBand =
      Max((Problem::kTileN > 128 ? 2048 : 1024) / SizeOf(Problem::kAType) / Problem::kTileM, 1);
  using Order = std::conditional_t<T::kAsyncUnits, GemmSpatiallyLocalTilePartitioner<Problem, 1, kBand>,
                                   DieLocalTilePartitioner<Problem>>;
  // Every sharer adds to the workspace. A whole Hopper chip has 144 compute units, and a large tile takes all of one.
  static constexpr bool kAlone = T::kAsyncUnits && (Pipeline::kName == "specialized" || Problem::kTileM >= 128);
  static constexpr int kMaxWorkgroups = kAlone                          ? 144
                                        : Pipeline::kName == "stepwise" ? 144 * Problem::kShape.resident
                                                                        : kDefaultStreamWorkgroups<Problem>;
  using Type = std::conditional_t<Problem::kOptions.split_k,
                                  StreamKTilePartitioner<Problem, Order, kDefaultStreamDepth, kMaxWorkgroups>,
                                  std::conditional_t<T::kAsyncUnits, TicketTilePartitioner<Problem, Order>, Order>>;
};

// A layer keeps gates, ups and experts' results in this type. They may be out of fp16's range when its result is not.
template <class Element>
using LayerIntermediate = std::conditional_t<std::is_same_v<Element, Fp16>, float, Element>;

// Outside templates nvcc 13 spells Kernel out as it was first written, and cannot spell a QuantType that was passed on.
// So Kernel takes a copy of kQuant, and none of this class's constants, and TunedGemm names it without inheriting it.
template <class T, class A, class B, class C, QuantType kQuant, bool kGated, int kIndex>
struct PresetParts {
  static constexpr Preset kPreset = NamedPresets<T, A, B, kQuant, kGated>()[kIndex];
  using Problem = GemmProblem<T, A, B, std::conditional_t<kGated, LayerIntermediate<C>, C>, kPreset.shape,
                              GemmOptions{.split_k = kPreset.split_k, .gated = kGated}>;

  static constexpr int PipelineIndex() {
    constexpr std::array<std::string_view, 6> kNames = {"mem",      "compv3",      "compv4",
                                                        "pingpong", "specialized", "stepwise"};
    int index = 0;
    while (kNames[index] != kPreset.pipeline) ++index;
    return index;
  }
  using Pipeline =
      std::tuple_element_t<PipelineIndex(), std::tuple<MemPipeline<Problem>, CompV3Pipeline<Problem>,
                                                       CompV4Pipeline<Problem>, PingPongPipeline<Problem>,
                                                       WarpSpecializedPipeline<Problem>, StepwisePipeline<Problem>>>;
  // A gated product's C is the layer's type, in which it takes its bias. It stores the next product's A.
  using Epilogue =
      std::conditional_t<kGated, FusedEpilogue<Problem, LayerIntermediate<A>, PassThrough, GroupActivation, C>,
                         CShuffleEpilogue<Problem>>;
  using Kernel = QuantGroupedGemmKernel<typename PresetPartitioner<Pipeline>::Type, Pipeline, Epilogue,
                                        QuantType{kQuant.a, kQuant.b}>;
};

}  // namespace quilt::detail
