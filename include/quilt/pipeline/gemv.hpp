// GemvPipeline multiplies one row, in a workgroup's only tile. Each wave loads its part of B straight into registers,
// as it lies in memory. Only the row goes through LDS, many steps at a time, so the loop has no barrier.
#pragma once

#include "quilt/pipeline/whole_workgroup.hpp"
#include "quilt/problem/validate.hpp"
#include "quilt/tile/direct_copy.hpp"
#include "quilt/tile/direct_multiply.hpp"
#include "quilt/tile/row_panel.hpp"

namespace quilt::detail {

// In memory the row has the type `From`, which RowPanel describes.
template <class GemmProblem, class From>
struct GemvPipeline {
  using Problem = GemmProblem;
  using T = typename Problem::Target;
  struct Maps {};
  static constexpr std::string_view kName = "gemv";
  static constexpr bool kValid = true;
  static constexpr int kThreads = Problem::kWaves * T::kWaveSize;
  static constexpr int kWaveGroups = 1;
  static constexpr WayOfB kWayOfB = WayOfB::kByLane;

  static Status Accepts(const Group& group, const Footprints& operands, const GroupStrides& strides) {
    if (group.K % 32 != 0 || group.skip_K != 0) return Unsupported("K is not whole runs of 32");
    if (!Window<T, 1>::Reaches(operands[kB].Bytes(1, 0))) return Unsupported("one group's B spans 2 GiB or more");
    return T::kUnalignedAccess ? Status() : CheckAligned(operands[kB], strides[kB], kChunkBytes);
  }

  template <class Numerics, class Epilogue>
  class Roles : public WholeWorkgroup<Numerics, Epilogue, RowPanel<Numerics, From>> {
    using Panel = RowPanel<Numerics, From>;
    using Base = WholeWorkgroup<Numerics, Epilogue, Panel>;
    using Wave = WaveTile<Numerics>;
    static constexpr int kStep = Problem::kTileK;
    static constexpr int kStages = 2;  // of B, in flight
    static_assert(Panel::kDepth % (kStages * kStep) == 0);

   public:
    using Base::Base;

    template <class Groups, class Body>
    QUILT_DEVICE static void WithRole(typename Base::Lds& lds, const Groups& /*groups*/, Body body) {
      Roles role(lds);
      body(role);
    }

    // Each stage of B is loaded again as soon as it has been multiplied. The first are on their way before the kernel
    // that writes A has ended.
    template <class Groups, class Walk, class Finish>
    QUILT_DEVICE static void Play(Roles& role, const Groups& groups, Walk& walk, Finish finish) {
      const Work work = walk.Next(role);
      if (!work) return;
      const Group group = groups.View(work.group);
      const Wave wave = Wave::Mine();
      const DirectCopy<Numerics> b(group, work, wave);
      Array<typename DirectCopy<Numerics>::Staged, kStages> in_flight{};
      QUILT_UNROLL
      for (int i = 0; i < kStages; ++i) b.Load(i * kStep + wave.FirstK(), in_flight[i]);
      T::AwaitPredecessor();

      Panel& a = role.buffers();
      const DirectMultiply<Numerics> mma;
      typename Wave::Acc acc{wave.rows, wave.columns};
      QUILT_NO_UNROLL
      for (int first = 0; first < work.depth; first += Panel::kDepth) {
        if (first != 0) T::SyncWorkgroup();
        a.Fill(static_cast<const From*>(group.a_ptr) + first, work.depth - first, wave.thread);
        T::SyncWorkgroup();
        QUILT_NO_UNROLL
        for (int start = first + wave.FirstK(); start < Min(first + Panel::kDepth, work.depth);
             start += kStages * kStep) {
          QUILT_UNROLL
          for (int i = 0; i < kStages; ++i) {
            const int k = start + i * kStep;
            if (i == 0 || k < work.depth)
              mma.template Multiply<1>(typename Panel::Step{a, static_cast<unsigned>(k - first), wave.rows.lane},
                                       b.Ready(in_flight[i]), acc);
            b.Load(k + kStages * kStep, in_flight[i]);
          }
        }
      }
      role.Conclude(work, acc.fragments, finish);
    }
  };
};

}  // namespace quilt::detail
