// FusedMoe: a whole mixture-of-experts layer. It sorts, quantizes, multiplies with the activation fused, multiplies
// again and adds up. It allocates nothing, never synchronizes and reads nothing back, so it can be captured in a graph.
#pragma once

#include "quilt/host/moe_args.hpp"
#include "quilt/host/moe_plan.hpp"
#include "quilt/host/tuned_gemm.hpp"
#include "quilt/kernel/quantize_rows.hpp"
#include "quilt/kernel/reorder_a.hpp"
#include "quilt/kernel/sort_by_expert.hpp"
#include "quilt/kernel/sum_top_k.hpp"

namespace quilt {

// `Element` is Bf16 or Fp16, for x and out. `Weight` is the same, or else has scales:
//   an 8-bit float  {128, 128} for blocks, {1, kWhole} for channels, or {kWhole, kWhole} for tensors, of which w13 has
//                   two for each expert. Activations are then quantized, with a scale for each 1 x 128.
//   Int4, Fp4       as in docs/four_bit.md
template <Target T, class Element, class Weight = Element, ScaleBlock kWeightScales = ScaleBlock{}>
class FusedMoe {
  static constexpr bool kFp8 = detail::IsFloat8(kDataTypeOf<Weight>);
  static constexpr bool kFourBit = detail::IsFourBit(kDataTypeOf<Weight>);
  static_assert(sizeof(Element) == 2, "FusedMoe's activations are Bf16 or Fp16");
  static_assert(kFp8 || kFourBit ? kWeightScales.Exists() : std::is_same_v<Element, Weight> && !kWeightScales.Exists(),
                "FusedMoe's weights have the activations' type and no scales, or else 8 or 4 bits and a ScaleBlock");

  static constexpr QuantType kQuant = {kFp8 ? QuantType::AQuantGrouped.a : ScaleBlock{}, kWeightScales};
  using Input = std::conditional_t<kFp8, Weight, Element>;
  using Up = detail::PresetGemm<T, Input, Weight, Element, kQuant, true>;
  using Down = TunedGemm<T, Input, Weight, Element, kQuant>;
  using Plan = detail::MoePlan<Element, Input>;

 public:
  // Looks at no pointer, and is enough for any fewer tokens too. It is 0 for sizes that are past the limits.
  static std::size_t GetWorkSpaceSize(const FusedMoeArgs& args) {
    if (!CheckSizes(args)) return 0;
    const Plan plan = PlanOf(args, Plan::kAlignment);  // any address that is not null
    return plan.bytes() + detail::Max(Up::GetWorkSpaceSize(plan.Reordered(plan.up, args.w13)),
                                      Down::GetWorkSpaceSize(plan.Reordered(plan.down, args.w2)));
  }

  // The workspace may hold anything. `options` go to both products, and max_workgroups caps every kernel.
  // If it refuses, nothing was written.
  static Status Launch(FusedMoeArgs args, Workspace workspace, typename T::Stream stream = {},
                       const TuningOptions& options = {}) {
    QUILT_TRY(CheckSizes(args));
    const Routing& routing = args.routing;
    if (routing.tokens == 0 || args.hidden == 0) return {};
    QUILT_TRY(detail::CheckWorkspace(workspace, GetWorkSpaceSize(args), 64));
    const Plan plan = PlanOf(args, reinterpret_cast<std::uintptr_t>(workspace.data));
    QUILT_TRY(CheckOperands(args, plan, options));

    const int cap = options.launch.max_workgroups;
    const Workspace rest{static_cast<std::byte*>(workspace.data) + plan.bytes(), workspace.bytes - plan.bytes()};
    const auto multiply = [&](auto gemm, const StackedGemmHostArgs& product, const ExpertWeights& weights) {
      if (weights.order_length != 0) QUILT_TRY(Reorder(product, weights, plan.reordered, stream, cap));
      return gemm.Launch(plan.Reordered(product, weights), rest, stream, options);
    };
    const QuantGroupedGemmHostArgs& up = plan.up.gemm;
    const QuantGroupedGemmHostArgs& down = plan.down.gemm;
    QUILT_TRY(SortByExpert<T>(routing, plan.order, stream, cap));
    QUILT_TRY(QuantizeRows<T>(
        QuantizeArgs<Element, Input>{static_cast<const Element*>(args.x),
                                     static_cast<Input*>(const_cast<void*>(up.a_ptr)),
                                     static_cast<float*>(const_cast<void*>(up.aq_ptr)), routing.tokens, args.hidden,
                                     args.stride_x, up.stride_A, up.stride_AQ, plan.order.rows, routing.top_k},
        stream, cap));
    QUILT_TRY(multiply(Up{}, plan.up, args.w13));
    QUILT_TRY(multiply(Down{}, plan.down, args.w2));
    return SumTopK<T>(routing,
                      SumTopKArgs<Element>{static_cast<const Element*>(down.e_ptr), static_cast<Element*>(args.out),
                                           args.hidden, down.stride_E, args.stride_out, plan.order.rows,
                                           static_cast<const Element*>(args.w2.bias)},
                      stream, cap);
  }

 private:
  static Plan PlanOf(const FusedMoeArgs& args, std::uintptr_t workspace) {
    const ScaleBlock block = args.w2.block.Exists() ? args.w2.block : kWeightScales;
    const bool in_blocks = block.VariesAlongK() && block.k > 0 && args.w2.order_length == 0;
    return Plan(args, in_blocks ? args.shard_start % block.k : 0, !kFourBit, workspace);
  }

  static Status CheckSizes(const FusedMoeArgs& args) {
    QUILT_TRY(detail::CheckSizes(args.routing));
    QUILT_TRY(detail::CheckRange("hidden", args.hidden, 0, kMaxLayerWidth));
    QUILT_TRY(detail::CheckRange("intermediate", args.intermediate, 0, kMaxLayerWidth));
    QUILT_TRY(detail::CheckRange("shard_start", args.shard_start, 0, kMaxLayerWidth));
    QUILT_TRY(detail::CheckRange("w13.order_length", args.w13.order_length, 0, kFourBit ? kMaxLayerWidth : 0));
    QUILT_TRY(detail::CheckRange("w2.order_length", args.w2.order_length, 0, kFourBit ? kMaxLayerWidth : 0));
    const std::int64_t width = detail::Max(args.hidden, 2 * args.intermediate);
    return detail::CheckRange("tokens times top_k times the wider of hidden and 2 intermediate",
                              args.routing.Slots() * width, 0, kMaxLayerElements);
  }

  // All that a later kernel would refuse, before the first one starts.
  static Status CheckOperands(FusedMoeArgs args, const Plan& plan, const TuningOptions& options) {
    const Routing& routing = args.routing;
    typename T::Permit permit;
    detail::LaunchShape<typename T::Stream> shape{};
    QUILT_TRY(detail::RowGrid<1>::Shape<T>(routing.tokens, args.hidden, {}, options.launch.max_workgroups, shape));
    QUILT_TRY(detail::CheckIds(routing, permit));
    QUILT_TRY(detail::CheckTable("topk_weights", routing.topk_weights, routing.Slots(), permit));
    QUILT_TRY(detail::CheckRows("x", static_cast<const Element*>(args.x), routing.tokens, args.hidden, args.stride_x,
                                permit));
    QUILT_TRY(detail::CheckRows("out", static_cast<const Element*>(args.out), routing.tokens, args.hidden,
                                args.stride_out, permit));
    if (args.w2.bias != nullptr) QUILT_TRY(detail::CheckPointer("w2.bias", args.w2.bias, sizeof(Element)));
    const auto check = [&](auto gemm, std::string_view name, const StackedGemmHostArgs& product,
                           const ExpertWeights& weights) {
      int preset = 0;
      Status status = gemm.Choose(plan.Reordered(product, weights), options, preset);
      if (status && (weights.order != nullptr) != (weights.order_length != 0))
        status = detail::Invalid("order and order_length go together");
      if (status && weights.order != nullptr)
        status = detail::CheckPointer("order", weights.order, sizeof(std::int32_t));
      return status ? status : Status(status.code(), detail::Concat(name, ": ", status.message()));
    };
    QUILT_TRY(check(Up{}, "w13", plan.up, args.w13));
    return check(Down{}, "w2", plan.down, args.w2);
  }

  static Status Reorder(const StackedGemmHostArgs& product, const ExpertWeights& weights, Input* to,
                        typename T::Stream stream, int max_workgroups) {
    if constexpr (kFourBit)
      return ReorderA<T>(product, weights.order, weights.order_length, to, stream, max_workgroups);
    return {};
  }
};

}  // namespace quilt
