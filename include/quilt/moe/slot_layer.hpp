// SlotLayer runs the products of a layer for very few tokens, with no sort, no copy and no counters. With the sum
// that makes three launches. The products quantize their own inputs.
#pragma once

#include "quilt/moe/moe_plan.hpp"
#include "quilt/moe/slot_groups.hpp"
#include "quilt/pipeline/gemv.hpp"

namespace quilt::detail {

// A is `From` in memory. Four waves share K if that is long, and otherwise lie side by side. A wave's step is a cache
// line of B, or one block of scales. On Hopper all of a small layer's tiles then start at once.
template <class T, class A, class Weight, QuantType kQuant, class From, class Element, class Stored, bool kGated,
          bool kDeep>
struct SlotProduct {
  static constexpr DataType kBType = kDataTypeOf<Bare<Weight>>;
  static constexpr int kStep = SizeOf(kBType) == 2 ? 64 : 128;
  static constexpr int kColumns = T::kFamily == Family::kHopper || T::kFamily == Family::kCdna ? 32 : 16;  // a wave's
  static constexpr int kResident = T::kFamily != Family::kHopper ? 0 : BitsOf(kBType) == 8 ? 3 : 4;
  static constexpr TileShape kShape =
      kDeep ? TileShape{{16, kColumns, 4 * kStep}, {1, 1, 4}, TransposeC::kYes, kResident}
            : TileShape{{16, 4 * kColumns, kStep}, {1, 4, 1}, TransposeC::kYes, kResident};
  using Problem = GemmProblem<T, A, Bare<Weight>, LayerIntermediate<Element>, kShape,
                              GemmOptions{.split_k = false, .preshuffled_b = kIsPreshuffled<Weight>, .gated = kGated}>;
  using Pipeline = GemvPipeline<Problem, From>;
  using Epilogue = std::conditional_t<kGated, FusedEpilogue<Problem, Stored, PassThrough, GroupActivation, Element>,
                                      Default2DEpilogue<Problem>>;
  using Kernel =
      QuantGroupedGemmKernel<GemmTile1DPartitioner<Problem>, Pipeline, Epilogue, QuantType{kQuant.a, kQuant.b}>;
  using Slots = SlotStack<typename Pipeline::Maps>;

  static Slots Describe(const StackedGemmHostArgs& product, const Routing& routing) {
    return {Kernel::MakeKargs(product),
            routing,
            static_cast<unsigned>(CeilDiv(product.gemm.N, Problem::kTileN)),
            static_cast<unsigned>(kGated ? routing.top_k : 1),
            sizeof(From),
            SizeOf(Epilogue::kStoredType),
            SizeOf(Problem::kCType)};
  }
  static Status Start(const Slots& slots, typename T::Stream stream) {
    const auto workgroups = static_cast<int>(slots.routing.Slots() * slots.tiles);
    return T::Launch(SlotEntry<Kernel>, {workgroups, Kernel::kBlockSize, stream, /*overlaps=*/!kGated}, slots);
  }
};

// `Input` is the products' A, and `Weight` may be Preshuffled.
template <class T, class Element, class Input, class Weight, QuantType kQuant>
class SlotLayer {
  using Plan = MoePlan<Element, Input>;
  using A = typename StoredAs<Input>::Element;
  using Intermediate = LayerIntermediate<Element>;
  static constexpr bool kQuantizes = !std::is_same_v<Input, Element>;
  using Activated = std::conditional_t<kQuantizes, float, Intermediate>;
  using SecondInput = std::conditional_t<kQuantizes, float, Element>;

  template <bool kGated, bool kDeep>
  using Product = SlotProduct<T, A, Weight, kQuant, std::conditional_t<kGated, Element, SecondInput>, Element,
                              Activated, kGated, kDeep>;

 public:
  // Blocks of scales must be whole steps, unless the decoder applies them.
  static constexpr bool kExists = [] {
    if constexpr (IsFourBit(kDataTypeOf<A>) || (kQuantizes && kQuant.a.k != kQuantizedBlock) || kIsTransposed<Weight>) {
      return false;
    } else {
      using Layout = DirectLayout<Scaling<typename Product<false, false>::Problem, kQuant, WayOfB::kByLane>>;
      return Layout::kBlock == Layout::kStep;
    }
  }();

  // This saves some 15 microseconds, but reads an expert once for each of its slots, and more slowly than the presets.
  static bool Pays(const FusedMoeArgs& args) {
    const Routing& routing = args.routing;
    const std::int64_t experts = Max(routing.experts, routing.global_experts);
    if (routing.Slots() > Plan::kFewSlots || (routing.tokens > 1 && 2 * routing.Slots() > experts)) return false;
    const std::int64_t weights = 3 * args.hidden * args.intermediate * routing.Slots();
    return weights != 0 && routing.experts != 0 && weights <= (experts << 27) / routing.experts && weights >> 30 == 0;
  }

  // The plan is for a sorted first product. Sets `taken` to false, and starts nothing, if the operands do not suit.
  static Status Run(const FusedMoeArgs& args, const Plan& plan, typename T::Stream stream, bool& taken) {
    StackedGemmHostArgs up = plan.up;
    up.gemm.ids = {};
    if constexpr (kQuantizes) {
      up.gemm.e_ptr = plan.unquantized;
      up.gemm.fusion.eq_ptr = nullptr;
    }
    auto first = Product<true, true>::Describe(up, args.routing);
    first.stack.first.a_ptr = args.x;
    first.stack.first.stride_A = args.stride_x;

    const auto start = [&]<class Second>() {
      auto second = Second::Describe(plan.down, args.routing);
      if constexpr (kQuantizes) second.stack.first.a_ptr = plan.unquantized;
      const auto offsets = reinterpret_cast<std::uintptr_t>(args.x) | args.stride_x * sizeof(Element);
      taken = first.stack.count > 0 && second.stack.count > 0 && (T::kUnalignedAccess || offsets % kChunkBytes == 0);
      if (!taken) return Status();

      typename T::Permit permit;
      Allow(permit, Product<true, true>::Kernel::kFormat, up);
      Allow(permit, Second::Kernel::kFormat, plan.down);
      QUILT_TRY(Product<true, true>::Start(first, stream));
      if constexpr (Plan::kRescales) {
        RescaleArgs rescale = plan.rescale;
        rescale.used_rows = nullptr;
        QUILT_TRY(RescaleRows(rescale, args.routing.Slots(), SmallLaunch<T>{stream, 0, true}));
      }
      return Second::Start(second, stream);
    };
    if (args.intermediate >= 512) return start.template operator()<Product<false, true>>();
    return start.template operator()<Product<false, false>>();
  }
};

}  // namespace quilt::detail
