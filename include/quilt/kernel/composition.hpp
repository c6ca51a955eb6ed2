// Checks that a kernel's parts fit their concepts and each other, and derives what the host needs to know of them.
#pragma once

#include "quilt/epilogue/direct.hpp"
#include "quilt/kernel/concepts.hpp"
#include "quilt/kernel/plan.hpp"
#include "quilt/partition/groups/descriptor_groups.hpp"
#include "quilt/partition/walk.hpp"
#include "quilt/pipeline/comp_v3.hpp"

namespace quilt::detail {

template <class Problem, class Element>
constexpr bool FormatFits() {
  if constexpr (IsWeightFormat<Element>) {
    constexpr FloatFormat kWide = FormatOf(Problem::kWideType);
    for (unsigned code = 0; code < 16 && IsFourBit(Element::kStorage); ++code) {
      if (DecodeFloat(kWide, EncodeFloat(kWide, Element::Value(code))) != Element::Value(code)) return false;
    }
  }
  return IsWeightFormat<Element> || !requires { Element::kStorage; };
}

// A part that does not fit is replaced by one that does, so that the rule's sentence is the only error.
template <class GivenPartitioner, class GivenPipeline, class GivenEpilogue, QuantType kQuant>
struct Composition {
  using Problem = typename std::conditional_t<IsPipeline<GivenPipeline>, GivenPipeline, GivenPartitioner>::Problem;
  QUILT_RULE(kPartitionerFits,
             "a partitioner needs TileIndex GetOutputTileIndex(int id) const, and the base TileGrid<Problem> with "
             "its constructor",
             IsPartitioner<GivenPartitioner>);
  QUILT_RULE(kPipelineFits,
             "a pipeline needs a static Run(source, mma, buffers), and the base PipelineBase<Problem, Itself>",
             IsPipeline<GivenPipeline>);
  QUILT_RULE(kEpilogueFits,
             "an epilogue needs a static Store(group, work, acc, waves), and the base EpilogueBase<Problem>",
             IsEpilogue<GivenEpilogue>);
  using Partitioner = std::conditional_t<kPartitionerFits, GivenPartitioner, GemmTile1DPartitioner<Problem>>;
  using Pipeline = std::conditional_t<kPipelineFits, GivenPipeline, CompV3Pipeline<Problem>>;
  using Epilogue = std::conditional_t<kEpilogueFits, GivenEpilogue, Default2DEpilogue<Problem>>;
  QUILT_RULE(kOperationFits,
             "an operation needs one call operator, float(float c, Ds...) or void(E& e, const C& c, const Ds&...); "
             "if that is a template, give its Ds by WithExtras<Operation, Ds...>",
             IsOperation<typename Epilogue::Operation>);
  QUILT_RULE(kFormatsFit,
             "a weight format needs a four-bit kStorage, kScales, and a constexpr Value(code) that the other "
             "operand's type holds exactly",
             FormatFits<Problem, typename Problem::ADataType>() && FormatFits<Problem, typename Problem::BDataType>());
  using Elementwise = OperationTraits<std::conditional_t<kOperationFits, typename Epilogue::Operation, PassThrough>>;
  using Numerics = Scaling<Problem, kQuant, Pipeline::kWayOfB>;
  QUILT_RULE(kOneProblem, "the partitioner, the pipeline and the epilogue must be made from the same GemmProblem",
             (std::is_same_v<typename Partitioner::Problem, Problem> &&
              std::is_same_v<typename Epilogue::Problem, Problem>));
  static constexpr bool kFused = Epilogue::template Staged<16>::kByWaveGroup;
  QUILT_RULE(kCanGate, "a gated problem needs FusedEpilogue", kFused || !Problem::kOptions.gated);
  QUILT_RULE(kCanStream, "StreamKTilePartitioner needs split_k on",
             !StreamsK<Partitioner> || Problem::kOptions.split_k);
  static constexpr bool kValid = kPartitionerFits && kPipelineFits && kEpilogueFits && kOperationFits && kFormatsFit &&
                                 Problem::kValid && Numerics::kValid && Pipeline::kValid && kOneProblem && kCanGate &&
                                 kCanStream && Epilogue::kValid;
  static constexpr GemmFormat kFormat = {Problem::kAType,
                                         Problem::kBType,
                                         Epilogue::kStoredType,
                                         kQuant,
                                         Problem::kOptions,
                                         Elementwise::kExtraBytes,
                                         kFused,
                                         Epilogue::kBiasType,
                                         Numerics::kZeroPoints,
                                         Elementwise::kSize,
                                         Elementwise::kNeedsState,
                                         Epilogue::kStoredScales,
                                         Numerics::kPairs,
                                         Problem::kCType};
  using Karg = Descriptor<typename Pipeline::Maps>;
  static constexpr Tiling kTiling = {
      Problem::kShape.block,      Numerics::kSliceUnit,     Pipeline::kWaveGroups, DrawsTickets<Partitioner>,
      StreamingOf<Partitioner>(), kPartialColumns<Problem>, sizeof(Karg)};
};

}  // namespace quilt::detail
