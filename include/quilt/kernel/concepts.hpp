// A kernel is a partitioner, a pipeline and an epilogue, all made from one GemmProblem. These concepts say what each
// must have, and what an operation and a weight format must. docs/own_parts.md has an example of each.
#pragma once

#include "quilt/epilogue/epilogue_base.hpp"
#include "quilt/partition/tile_partitioners.hpp"
#include "quilt/pipeline/pipeline_base.hpp"
#include "quilt/quant/scaling.hpp"

namespace quilt {
namespace detail {

// These are variables, because under HIP a concept that is tested in a host function cannot see a device function.
template <class Part>
inline constexpr bool kOrdersTiles =
    requires(TileIndex tile) { tile = Part(0, 0).GetOutputTileIndex(Part::FirstId(0, 1)); };
template <class Part>
inline constexpr bool kHasRun = requires(PassThrough& any) { Part::Run(any, any, any); };
template <class Part>
inline constexpr bool kHasStore =
    requires(const Group& group, const Work& work, PassThrough& any) { Part::Store(group, work, any, any); };

}  // namespace detail

// A partitioner orders the tiles of one group. It derives from TileGrid<Problem>, and adds
// GetOutputTileIndex(id), a one-to-one map from ids to tiles.
template <class Part>
concept IsPartitioner = detail::kOrdersTiles<Part> && requires {
  typename Part::Problem;
  Part::GridSize(0, 0);
};

// A pipeline is the loop over K. It derives from PipelineBase<Problem, Itself>, and adds a static
// Run(source, mma, buffers).
template <class Part>
concept IsPipeline =
    requires { typename Part::Maps; } && (!requires { requires Part::kStreams; } || detail::kHasRun<Part>);

// An epilogue takes a finished tile to memory. It derives from EpilogueBase<Problem, Operation>, and adds a static
// Store(group, work, acc, waves). A lane holds acc(i, j) for row acc.rows[i] and column acc.columns[j] of the tile.
template <class Part>
concept IsEpilogue = requires { typename Part::Operation; } && detail::kHasStore<Part>;

// An operation has one call operator, in either of two forms. `c` is the scaled result, a float or an int32, and the
// Ds are elements of the group's `extras`. Its members, if it has any, come from the group's `operation`.
//   float operator()(float c, Ds... ds) const;
//   void operator()(E& e, const C& c, const Ds&... ds) const;
template <class Part>
concept IsOperation = requires { typename detail::OperationTraits<Part>; };

// A weight format stands for B's type. kStorage gives the width of its codes, kScales the scales of its checkpoints,
// and Value(code) what each code means. A format of your own has four bits, and values that A's type holds exactly.
template <class Format>
concept IsWeightFormat = requires {
  { Format::kScales } -> std::convertible_to<ScaleBlock>;
  { Format::Value(0U) } -> std::convertible_to<float>;
  requires detail::IsFourBit(Format::kStorage) ||
               std::derived_from<Format, detail::WeightFormatOf<ElementOf<Format::kStorage>>>;
};

}  // namespace quilt
