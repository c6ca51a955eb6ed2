// WarpSpecializedPipeline is the fastest on sm_90a. Four helper waves schedule tiles, load by TMA, load scales and
// store, while one or two consumer warpgroups multiply by WGMMA.
#pragma once

#include "quilt/pipeline/pipeline_base.hpp"
#include "quilt/pipeline/sm90/consumer_role.hpp"
#include "quilt/pipeline/sm90/copier_role.hpp"
#include "quilt/pipeline/sm90/specialized_lds.hpp"

namespace quilt {
namespace detail {

// This has no loop of its own, so PipelineBase copies and multiplies each step. It takes the operands that TMA cannot
// describe. No pipeline can stream those, and this one takes the fewest registers and adds the least to compilation.
template <class Problem>
struct StepwisePipeline : PipelineBase<Problem, StepwisePipeline<Problem>> {
  static constexpr std::string_view kName = "stepwise";
  static constexpr bool kStreams = false;
};

}  // namespace detail

// Four more waves load what TMA cannot: A if it is gathered, and both operands if `aligned` is off.
template <class GemmProblem>
struct WarpSpecializedPipeline {
  using Problem = GemmProblem;
  using T = typename Problem::Target;
  using Shares = detail::WarpgroupShares<Problem>;
  static constexpr std::string_view kName = "specialized";
  using Maps = detail::TensorMaps<Problem>;
  static constexpr detail::WayOfB kWayOfB = detail::WayOfB::kWidenedInRegisters;
  static constexpr int kWaveGroups = Problem::kWaves / 4;
  static constexpr int kThreads = (Problem::kWaves + (Maps::kLoadsA ? 4 : 8)) * T::kWaveSize;

  QUILT_RULE(kHasUnits, "WarpSpecializedPipeline needs TMA and WGMMA, which only Sm90 has; use CompV3Pipeline",
             (T::kHasTma && T::kHasWgmma));
  static constexpr bool kDecodes = Problem::kAType != Problem::kBType;
  QUILT_RULE(
      kPlainOperands,
      "WarpSpecializedPipeline multiplies A as it lies in memory, so a narrower B must be in the first slot, and "
      "neither may be packed; use CompV3Pipeline",
      !detail::IsFourBit(Problem::kAType) && (!kDecodes || Problem::kShape.transpose_c != TransposeC::kNo) &&
          !Problem::kOptions.sparse_a && !Problem::kOptions.preshuffled_b);
  QUILT_RULE(
      kKnownLayouts,
      "WarpSpecializedPipeline takes a row-major B, or with ragged_k a column-major A, only if both operands have "
      "16 bits and are `aligned`; use CompV3Pipeline",
      !(Maps::kAInPanels || Maps::kBInPanels) || (SizeOf(Problem::kBType) == 2 && Problem::kOptions.aligned &&
                                                  (!Maps::kAInPanels || Problem::kOptions.ragged_k)));
  QUILT_RULE(kKnownShape,
             "WarpSpecializedPipeline needs 4 or 8 waves, 128 bytes of A along K (or with a narrower B a K of 128, or "
             "for four bits 256), and for each four waves 64 or 128 rows and columns; they divide K if waves says so, "
             "or else a wide, gated or narrower B, or else the rows",
             (Problem::kWaves == 4 || Problem::kWaves == 8) && Shares::kAlongK <= kWaveGroups &&
                 (Shares::kRows == 64 || Shares::kRows == 128 || (kDecodes && Shares::kRows == 32)) &&
                 (Shares::kColumns == 64 || Shares::kColumns == 128) &&
                 (Problem::kTileK * SizeOf(Problem::kAType) == detail::kSwizzleBytes ||
                  (kDecodes && (Problem::kTileK == 128 || Maps::kBRowBytes == detail::kSwizzleBytes))));
  QUILT_RULE(kWholeChunks, "WarpSpecializedPipeline loads a narrower B only by TMA; leave `aligned` on",
             Problem::kOptions.aligned || !kDecodes);
  QUILT_RULE(kTwoHalves, "a gated WarpSpecializedPipeline needs 8 waves, none of them along K",
             !Problem::kOptions.gated || Shares::kAcross == 2);
  static constexpr bool kValid =
      kHasUnits && kPlainOperands && kKnownLayouts && kKnownShape && kWholeChunks && kTwoHalves;

  static Status Accepts(const detail::Group& group, const detail::Footprints& operands,
                        const detail::GroupStrides& strides) {
    return Maps::Accepts(operands, strides, group.skip_K);
  }

  // Launch uses this for operands that TMA cannot describe.
  using Fallback = detail::StepwisePipeline<Problem>;

  template <class Numerics, class Epilogue>
  struct Roles {
    using Lds = detail::SpecializedLds<Numerics, Epilogue>;

    template <class Role, class Groups, class Walk, class Finish>
    QUILT_DEVICE static void Play(Role& role, const Groups& groups, Walk& walk, Finish finish) {
      while (const Work work = role.Follow(walk)) role.Process(groups, work, finish);
    }

    template <class Groups, class Body>
    QUILT_DEVICE static void WithRole(Lds& lds, const Groups& groups, Body body) {
      const auto play = [&](auto role) QUILT_LAMBDA { body(role); };
      const int wave = T::WaveId();
      const int helper = wave - Problem::kWaves;
      if (helper == 3) lds.Init();

      // Two consumers with the largest shares need nearly all of the 65536 registers.
      constexpr int kRegisters = Shares::kRows * Shares::kColumns == 128 * 128 ? 216
                                 : Shares::kRows * Shares::kColumns <= 64 * 64 && detail::kMultipliesThin<Numerics>
                                     ? 176
                                     : 200;
      constexpr int kCopierRegisters = Maps::kLoadsA ? 0 : kRegisters == 216 ? 24 : 40;
      constexpr int kHelperRegisters = (Maps::kLoadsA ? 504 : 512) - 2 * kRegisters - kCopierRegisters;
      constexpr bool kTrades = kThreads > 2 * Lds::kWarpgroupThreads;
      if (helper < 0) {
        if constexpr (kTrades) T::template TakeRegisters<kRegisters>();
        Lds::Tma::Prefetch(groups, wave);
        Lds::AwaitInit();
        play(detail::ConsumerRole<Lds>(lds, wave));
      } else if (!Maps::kLoadsA && helper >= 4) {
        if constexpr (!Maps::kLoadsA) {
          T::template YieldRegisters<kCopierRegisters>();
          Lds::AwaitInit();
          play(detail::CopierRole<Lds>{{lds}});
          T::AwaitCopies();
        }
      } else {
        if constexpr (kTrades) T::template YieldRegisters<kHelperRegisters>();
        if (helper != 0) Lds::AwaitInit();
        if (helper == 3) Lds::MeetScheduler();
        if (helper == 0) play(detail::TileSchedulerRole<Lds>{lds});
        if (helper == 1 && T::ElectOne()) play(detail::ProducerRole<Lds>{{lds}});
        if (helper == 2) play(detail::ScaleLoaderRole<Lds>{{lds}});
        if (helper == 2 && Lds::Scales::kAsBytes) T::AwaitCopies();
        if (helper == 3) play(detail::StorerRole<Lds>{{lds}});
      }
    }
  };
};

}  // namespace quilt
