// FusedMoeBackward is the backward pass of a 16-bit FusedMoe. Of the forward pass it needs only x and the
// pre-activations. It allocates nothing, never synchronizes, and repeats bit for bit.
#pragma once

#include "quilt/moe/fused_moe.hpp"
#include "quilt/train/small_gradients.hpp"

namespace quilt {

// All are packed, like what they are the gradients of. Those that are null are not computed.
struct MoeGradients {
  const void* out = nullptr;  // this one is given
  void* x = nullptr;
  void* w13 = nullptr;
  void* w2 = nullptr;
  void* w13_bias = nullptr;
  void* w2_bias = nullptr;
  float* topk_weights = nullptr;
};

// `Weight` is Element, or Transposed<Element>. The weights' gradients have the type `Gradient`, and with
// StoreMode::kAtomicAdd they are added to what is there.
template <Target T, class Element, class Weight = Element, class Gradient = Element, StoreMode kStore = StoreMode::kSet>
class FusedMoeBackward {
  static_assert(sizeof(Element) == 2 && std::is_same_v<detail::Bare<Weight>, Element> &&
                    !detail::kIsPreshuffled<Weight>,
                "FusedMoeBackward takes Bf16 or Fp16, and weights of that type; WidenWeights makes those of others");
  static constexpr bool kTransposed = detail::kIsTransposed<Weight>;
  using Intermediate = detail::LayerIntermediate<Element>;
  using Turned = std::conditional_t<kTransposed, Element, Transposed<Element>>;

 public:
  // These are its products.
  using ByW2 = detail::PresetGemm<T, Element, Turned, Element, QuantType::NoQuant, detail::Use::kGateGradient>;
  using ByW13 = TunedGemm<T, Element, Turned, Intermediate, QuantType::NoQuant>;
  using ForWeights = RaggedGemm<T, Transposed<Element>, Transposed<Element>, Gradient, QuantType::NoQuant, kStore>;

  // It is about the size of the pre-activations, twice over, and a row of x for each slot. It is 0 past the limits.
  static std::size_t GetWorkSpaceSize(const FusedMoeArgs& args) {
    return detail::CheckLayerSizes(args, false) ? Plan(args, {}, Plan::kAlignment).bytes() : 0;
  }

  // `args` are those of the forward pass, which must have had pre_activations; its `out` is not used. An empty
  // expert's gradients are zeros. If it refuses, nothing was written.
  static Status Launch(FusedMoeArgs args, const MoeGradients& gradients, Workspace workspace,
                       typename T::Stream stream = {}) {
    QUILT_TRY(detail::CheckLayerSizes(args, false));
    typename T::Permit permit(workspace.data, workspace.bytes);
    QUILT_TRY(Check(args, gradients, permit));
    QUILT_TRY(detail::CheckWorkspace(workspace, GetWorkSpaceSize(args), 64));
    const Plan plan(args, gradients, reinterpret_cast<std::uintptr_t>(workspace.data));
    std::array<int, 4> presets{};
    QUILT_TRY(ByW2::Choose(plan.by_w2, {}, presets[0]));
    if (gradients.w2 != nullptr) QUILT_TRY(ForWeights::Choose(plan.for_w2, {}, presets[1]));
    if (gradients.w13 != nullptr) QUILT_TRY(ForWeights::Choose(plan.for_w13, {}, presets[2]));
    if (gradients.x != nullptr) QUILT_TRY(ByW13::Choose(plan.by_w13, {}, presets[3]));
    return Run(args, gradients, plan, presets, stream);
  }

 private:
  // One buffer of a row for each slot holds the sorted dy, then the sorted x, and then the slots' dx.
  class Plan : public detail::Arena {
   public:
    Plan(const FusedMoeArgs& args, const MoeGradients& gradients, std::uintptr_t workspace) : Arena(workspace) {
      const std::int64_t slots = args.routing.Slots();
      const std::int64_t experts = args.routing.experts;
      const std::int64_t hidden = args.hidden;
      const std::int64_t width = args.intermediate;
      const std::int64_t inputs = args.gated ? 2 * width : width;
      order = {Take<std::int32_t>(experts), Take<std::int32_t>(slots), Take<std::int32_t>(slots)};
      sorted = reinterpret_cast<Element*>(Take<Intermediate>(slots * Pitch(hidden)));
      slopes = Take<Element>(slots * Pitch(inputs));
      dots = Take<float>(slots * detail::CeilDiv(width, detail::kQuantizedBlock));
      const Rows dy_or_x{sorted, hidden};
      const Rows dz{slopes, inputs};
      const Rows h{Take<Element>(slots * Pitch(width)), width};

      const auto by = [&](Rows a, const ExpertWeights& b, Rows e) {
        StackedGemmHostArgs product{{a.data, b.values, e.data}, experts, order.offsets};
        detail::Group& gemm = product.gemm;
        std::tie(gemm.M, gemm.N, gemm.K) = std::tuple(slots, e.length, a.length);
        std::tie(gemm.stride_A, gemm.stride_B, gemm.stride_E) = std::tuple(Pitch(a.length), b.stride, Pitch(e.length));
        product.group_stride_B = b.expert_stride;
        return product;
      };
      const auto outer = [&](Rows a, Rows b, void* to) {
        if (kTransposed) std::swap(a, b);
        StackedGemmHostArgs product{{a.data, b.data, to}, experts, order.offsets};
        detail::Group& gemm = product.gemm;
        std::tie(gemm.M, gemm.N, gemm.K) = std::tuple(a.length, b.length, slots);
        std::tie(gemm.stride_A, gemm.stride_B) = std::tuple(Pitch(a.length), Pitch(b.length));
        product.ragged_k = true;
        return product;
      };
      by_w2 = by(dy_or_x, args.w2, h);
      by_w13 = by(dz, args.w13, dy_or_x);
      for_w2 = outer(dy_or_x, h, gradients.w2);
      for_w13 = outer(dz, dy_or_x, gradients.w13);
      rest.bytes = std::max({ByW2::GetWorkSpaceSize(by_w2), ByW13::GetWorkSpaceSize(by_w13),
                             ForWeights::GetWorkSpaceSize(for_w2), ForWeights::GetWorkSpaceSize(for_w13)});
      rest.data = Take<std::byte>(static_cast<std::int64_t>(rest.bytes));
    }

    ExpertOrder order;
    Element* sorted;
    Element* slopes;
    float* dots;
    StackedGemmHostArgs by_w2, by_w13, for_w2, for_w13;
    Workspace rest;

   private:
    struct Rows {
      Element* data;
      std::int64_t length;
    };
  };

  static Status Run(const FusedMoeArgs& args, const MoeGradients& gradients, const Plan& plan,
                    std::array<int, 4> presets, typename T::Stream stream) {
    const Routing& routing = args.routing;
    const detail::SmallLaunch<T> launch{stream, 0};
    const std::int64_t pitch = Plan::Pitch(args.hidden);
    const int hidden = static_cast<int>(args.hidden);
    const int inputs = static_cast<int>(plan.by_w13.gemm.K);
    const int dots_each = static_cast<int>(detail::CeilDiv(args.intermediate, detail::kQuantizedBlock));
    const auto multiply = [&](auto gemm, int index, const StackedGemmHostArgs& product) {
      return detail::StartPreset<decltype(gemm)>(presets[index], product, plan.rest, stream, {},
                                                 detail::Pending::kNothing);
    };
    const auto sort = [&](const void* from, std::int64_t stride, std::int64_t top_k) {
      const std::int64_t rows = top_k == 0 ? 0 : routing.Slots() / top_k;
      return detail::StartQuantize(
          detail::TokenCopy<Element, Element>{{static_cast<const Element*>(from), plan.sorted, nullptr, rows,
                                               args.hidden, stride, pitch, 0, plan.order.rows, top_k}},
          launch);
    };
    const auto add_up = [&](const Element* from, int columns, const float* weights, void* to) {
      const detail::ExpertSums<Element> sums{
          from,    Plan::Pitch(columns),     columns, static_cast<int>(routing.experts), plan.order,
          weights, static_cast<Element*>(to)};
      const std::int64_t pieces =
          to != nullptr ? routing.experts * detail::CeilDiv(columns, detail::kQuantizedBlock) : 0;
      return launch(detail::ExpertSumKernel<T, Element>, pieces, detail::kRowThreads, sums);
    };

    QUILT_TRY(SortByExpert<T>(routing, plan.order, stream));
    QUILT_TRY(sort(gradients.out, args.hidden, args.summed ? routing.top_k : 1));
    StackedGemmHostArgs first = plan.by_w2;
    first.gemm.ids = {plan.order.sorted_ids, routing.Slots()};
    first.gemm.fusion = {.activation = args.activation,
                         .interleaved = args.interleaved,
                         .weights_ptr = routing.topk_weights,
                         .parameters = args.parameters};
    first.gemm.extras = {{{args.pre_activations, inputs, args.gated ? 2 : 1},
                          {args.w13.bias, inputs},
                          {plan.slopes, Plan::Pitch(inputs)},
                          {plan.dots, dots_each}}};
    QUILT_TRY(multiply(ByW2{}, 0, first));
    if (gradients.topk_weights != nullptr) {
      const detail::RoutingSums<Element> sums{plan.dots,
                                              dots_each,
                                              plan.order.rows,
                                              plan.sorted,
                                              pitch,
                                              hidden,
                                              static_cast<const Element*>(args.w2.bias),
                                              gradients.topk_weights};
      QUILT_TRY(launch(detail::RoutingSumKernel<T, Element>, detail::RowGrid<1>::Workgroups(routing.Slots(), 1),
                       detail::kRowThreads, routing, sums));
    }
    QUILT_TRY(add_up(plan.sorted, hidden, routing.topk_weights, gradients.w2_bias));
    QUILT_TRY(add_up(plan.slopes, inputs, nullptr, gradients.w13_bias));
    if (gradients.w2 != nullptr) QUILT_TRY(multiply(ForWeights{}, 1, plan.for_w2));
    if (gradients.w13 != nullptr) {
      QUILT_TRY(sort(args.x, args.stride_x, routing.top_k));
      QUILT_TRY(multiply(ForWeights{}, 2, plan.for_w13));
    }
    if (gradients.x == nullptr) return {};
    QUILT_TRY(multiply(ByW13{}, 3, plan.by_w13));
    Routing unweighted = routing;
    unweighted.topk_weights = nullptr;
    const SumTopKArgs<Element, Intermediate> sum{reinterpret_cast<const Intermediate*>(plan.sorted),
                                                 static_cast<Element*>(gradients.x),
                                                 args.hidden,
                                                 pitch,
                                                 args.hidden,
                                                 plan.order.rows};
    return detail::Sum(unweighted, sum, launch);
  }

  // The products check the weights and their gradients. This fills in x's stride.
  static Status Check(FusedMoeArgs& args, const MoeGradients& gradients, typename T::Permit& permit) {
    const Routing& routing = args.routing;
    if (args.weigh_inputs || args.counts != nullptr || args.shared_experts != 0 || args.x_scales.ptr != nullptr)
      return detail::Unsupported(
          "weigh_inputs, counts, shared_experts and x_scales have no backward pass; write them out");
    QUILT_TRY(detail::CheckGates(args));
    QUILT_TRY(detail::CheckActivation("", args.activation, args.parameters));
    QUILT_TRY(detail::CheckIds(routing, permit));
    const std::int64_t inputs = (args.gated ? 2 : 1) * args.intermediate;
    const auto table = [&]<class Value>(std::string_view name, const void* data, std::int64_t length, bool needed) {
      return needed || data != nullptr ? detail::CheckTable(name, static_cast<const Value*>(data), length, permit)
                                       : Status();
    };
    QUILT_TRY(table.template operator()<Intermediate>("pre_activations", args.pre_activations, routing.Slots() * inputs,
                                                      true));
    QUILT_TRY(table.template operator()<float>("topk_weights", routing.topk_weights, routing.Slots(), args.summed));
    QUILT_TRY(
        table.template operator()<float>("gradients.topk_weights", gradients.topk_weights, routing.Slots(), false));
    QUILT_TRY(table.template operator()<Element>("gradients.out", gradients.out,
                                                 (args.summed ? routing.tokens : routing.Slots()) * args.hidden, true));
    for (const auto& [name, data, length] :
         {std::tuple<std::string_view, const void*, std::int64_t>("w13.bias", args.w13.bias, routing.experts * inputs),
          {"w2.bias", args.w2.bias, routing.experts * args.hidden},
          {"gradients.w13_bias", gradients.w13_bias, routing.experts * inputs},
          {"gradients.w2_bias", gradients.w2_bias, routing.experts * args.hidden},
          {"gradients.x", gradients.x, routing.tokens * args.hidden}})
      QUILT_TRY(table.template operator()<Element>(name, data, length, false));
    QUILT_TRY(detail::CheckRowGrid(detail::Max(routing.Slots(), routing.tokens), args.hidden));
    return detail::CheckRows("x", static_cast<const Element*>(args.x), routing.tokens, args.hidden, args.stride_x,
                             permit);
  }
};

}  // namespace quilt
