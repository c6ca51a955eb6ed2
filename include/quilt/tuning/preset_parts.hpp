// Composes the kernel that a Preset describes.
#pragma once

#include "quilt/epilogue/cshuffle.hpp"
#include "quilt/epilogue/fused.hpp"
#include "quilt/kernel/grouped_gemm_kernel.hpp"
#include "quilt/partition/tile_schedulers.hpp"
#include "quilt/pipeline/comp_v4.hpp"
#include "quilt/pipeline/mem.hpp"
#include "quilt/pipeline/ping_pong.hpp"
#include "quilt/pipeline/sm90/warp_specialized.hpp"
#include "quilt/tuning/cdna.hpp"
#include "quilt/tuning/gfx125.hpp"
#include "quilt/tuning/hopper.hpp"
#include "quilt/tuning/rdna.hpp"

namespace quilt::detail {

template <class A, class B, class C, QuantType kQuant, bool kGated>
inline constexpr GemmFormat kPresetFormat = {kDataTypeOf<A>,
                                             kDataTypeOf<Unshuffled<B>>,
                                             kDataTypeOf<C>,
                                             kQuant,
                                             {.preshuffled_b = kIsPreshuffled<B>, .gated = kGated}};

template <class T, class A, class B, QuantType kQuant, bool kGated>
constexpr auto NamedPresets() {
  constexpr Presets kAll = PresetsFor<T>(kPresetFormat<A, B, float, kQuant, kGated>);
  std::array<Preset, CountNamed(kAll)> named;
  for (std::size_t i = 0; i < named.size(); ++i) named[i] = kAll[i];
  return named;
}

template <class Pipeline>
struct PresetPartitioner {
  using Problem = typename Pipeline::Problem;
  static constexpr bool kHopper = Problem::Target::kFamily == Family::kHopper;
  // Tickets pay where a tile's time follows its rows. Elsewhere all tiles take the same, and XCDs matter more. A band
  // of A must stay in L2 while B streams past it.
  static constexpr int kBand =
      Max((Problem::kTileN > 128 ? 2048 : 1024) / SizeOf(Problem::kAType) / Problem::kTileM, 1);
  using Order = std::conditional_t<kHopper, GemmSpatiallyLocalTilePartitioner<Problem, 1, kBand>,
                                   DieLocalTilePartitioner<Problem>>;
  // Stream-K needs workspace for each workgroup. Hopper has up to 144 compute units, and a large tile takes all of one.
  static constexpr bool kAlone = kHopper && (Pipeline::kName == "specialized" || Problem::kTileM >= 128);
  static constexpr int kMaxWorkgroups = kAlone                          ? 144
                                        : Pipeline::kName == "stepwise" ? 144 * Problem::kShape.resident
                                                                        : kDefaultStreamWorkgroups<Problem>;
  // Hopper's four-bit presets have stream-K and tickets, and a launch takes whichever pay.
  static constexpr bool kTickets = kHopper && (!Problem::kOptions.split_k || (kAlone && IsFourBit(Problem::kBType)));
  using Drawn = std::conditional_t<kTickets, TicketTilePartitioner<Problem, Order>, Order>;
  using Type = std::conditional_t<Problem::kOptions.split_k,
                                  StreamKTilePartitioner<Problem, Drawn, kDefaultStreamDepth, kMaxWorkgroups>, Drawn>;
};

// A layer keeps gates, ups and experts' results in this type. They may be out of fp16's range when its result is not.
template <class Element>
using LayerIntermediate = std::conditional_t<std::is_same_v<Element, Fp16>, float, Element>;

// Outside templates nvcc 13 spells Kernel out as it was first written, and cannot spell a QuantType that was passed on.
// So Kernel takes a copy of kQuant, and none of this class's constants, and TunedGemm names it without inheriting it.
template <class T, class A, class B, class C, QuantType kQuant, bool kGated, int kIndex>
struct PresetParts {
  static constexpr Preset kPreset = NamedPresets<T, A, B, kQuant, kGated>()[kIndex];
  using Problem = GemmProblem<T, A, Unshuffled<B>, std::conditional_t<kGated, LayerIntermediate<C>, C>, kPreset.shape,
                              GemmOptions{.split_k = kPreset.split_k,
                                          .preshuffled_b = kIsPreshuffled<B>,
                                          .gather_a = kGated && kPreset.gathers,
                                          .gated = kGated,
                                          .aligned = kPreset.aligned}>;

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
  // A gated product gathers tokens. Its C is the layer's type, as its bias is, and it stores the next product's A.
  using Stored = std::conditional_t<kQuant.a.type == DataType::kE8m0, Mx<A, kQuant.a.k>, LayerIntermediate<A>>;
  using Epilogue = std::conditional_t<kGated, FusedEpilogue<Problem, Stored, PassThrough, GroupActivation, C>,
                                      CShuffleEpilogue<Problem>>;
  using Kernel = QuantGroupedGemmKernel<typename PresetPartitioner<Pipeline>::Type, Pipeline, Epilogue,
                                        QuantType{kQuant.a, kQuant.b}>;
};

}  // namespace quilt::detail
