// Turns kConfigs into kernels. The build spreads them over several files, each of which registers one shard.
#pragma once

#include <tuple>
#include <type_traits>
#include <utility>

#include "support/config.hpp"
#include "support/platform.hpp"
#include "support/subject.hpp"

namespace quilt::test {

template <class Sum>
struct AddBiasAndResidual {
  QUILT_DEVICE Sum operator()(Sum sum, Bf16 bias, float residual) const {
    return sum + static_cast<Sum>(static_cast<float>(bias)) + static_cast<Sum>(residual);
  }
};

constexpr DataType Flavour(DataType type, bool fnuz, bool decodes) {
  if (type == kFp8Fnuz && !decodes) type = kFp8Ocp;
  if (type == kFp8Ocp && fnuz) return kFp8Fnuz;
  return type == kBf8Ocp && fnuz ? kBf8Fnuz : type;
}

// The same registers for each lane, whatever the size of a wave.
constexpr TileShape Fit(TileShape shape, int wave_size) {
  if (wave_size == 32 && shape.block.m * shape.block.n > 256 * 128) shape.block = {128, 128, shape.block.k};
  return shape;
}

template <class Problem, Pipe kPipe, Scheduler kScheduler = kIntrawave, int kStages = 2>
using PipelineFor =
    std::tuple_element_t<kPipe, std::tuple<MemPipeline<Problem, kScheduler, kStages>,
                                           CompV3Pipeline<Problem, kScheduler>, CompV4Pipeline<Problem, kScheduler>,
                                           PingPongPipeline<Problem>, WarpSpecializedPipeline<Problem>>>;

template <int kIndex>
struct Compose {
  static constexpr Config kConfig = kConfigs[kIndex];
  using T = TargetFor<kConfig.chip>;
  using Problem = GemmProblem<T, ElementOf<Flavour(kConfig.a, T::kFnuz, !T::kHasFp8)>,
                              ElementOf<Flavour(kConfig.b, T::kFnuz, !T::kHasFp8)>, ElementOf<kConfig.c>,
                              Fit(kConfig.shape, T::kWaveSize), kConfig.options>;
  using Partitioner = std::tuple_element_t<
      kConfig.order,
      std::tuple<GemmTile1DPartitioner<Problem>, GemmTile2DPartitioner<Problem>,
                 GemmSpatiallyLocalTilePartitioner<Problem>, OffsettedTile1DPartitioner<GemmTile1DPartitioner<Problem>>,
                 TicketTilePartitioner<Problem>, DieLocalTilePartitioner<Problem>,
                 StreamKTilePartitioner<Problem, DieLocalTilePartitioner<Problem>, 64>>>;
  using Pipeline = PipelineFor<Problem, kConfig.pipe, kConfig.scheduler, kConfig.stages>;
  using Operation =
      std::conditional_t<kConfig.operation, AddBiasAndResidual<std::conditional_t<kConfig.c == kInt32, int, float>>,
                         PassThrough>;
  using Epilogue =
      std::conditional_t<kConfig.cshuffle, CShuffleEpilogue<Problem, Operation>, Default2DEpilogue<Problem, Operation>>;
  using Kernel = QuantGroupedGemmKernel<Partitioner, Pipeline, Epilogue, kConfig.quant>;
};

inline constexpr const char* kNoHopper = "this build has no target with TMA and WGMMA";

template <class Kernel, Groups kGroups>
void Register(Subject& subject, int prefetch) {
  subject.name = Kernel::GetName();
  subject.format = Kernel::kFormat;
  subject.tile = Kernel::Problem::kShape.block;
  subject.groups = kGroups;
  subject.prefetch = prefetch;
  subject.short_fp8_sums = Kernel::Pipeline::kName == "specialized" && detail::IsFloat8(Kernel::kFormat.a);
  subject.has_buffers = Kernel::Target::kHasBuffers;
  subject.check_device = Kernel::Target::CheckDevice;
  if constexpr (kGroups == kList || kGroups == kAny)
    subject.list = {Kernel::GetWorkSpaceSize, Kernel::GridSize, Launch<Kernel>};
  if constexpr (kGroups != kList) subject.stack = {Kernel::GetWorkSpaceSize, Kernel::GridSize, Launch<Kernel>};
}

// A compiler's pass for one AMD chip would spend most of its time on the other chips' kernels, only to make traps.
template <class T>
inline constexpr bool kInThisPass =
#if defined(__HIP_DEVICE_COMPILE__)
    T::kCompiling;
#else
    true;
#endif

template <int kIndex>
void RegisterConfig() {
  constexpr Config kConfig = kConfigs[kIndex];
  using T = TargetFor<kConfig.chip>;
  if constexpr (kInThisPass<T> && (kConfig.pipe != kSpecialized || T::kHasTma)) {
    Register<typename Compose<kIndex>::Kernel, kConfig.groups>(SubjectAt(kIndex), kConfig.pipe == kMem ? kConfig.stages
                                                                                  : kConfig.pipe == kSpecialized ? 8
                                                                                                                 : 3);
  } else {
    SubjectAt(kIndex).absent = kNoHopper;
  }
}

template <int kIndex>
void RegisterPreset() {
  Subject& subject = SubjectAt(kFirstPreset + kIndex);
  constexpr int kNarrow = kFirstPreset + kIndex - kFirstNarrowPreset;
  constexpr std::size_t kChip = kNarrow < 0 ? kIndex / 9 : kNarrow / 6;
  using T = TargetFor<kChip>;
  if constexpr (kInThisPass<T> && kChip < std::tuple_size_v<Targets> && !T::kHasTma) {
    using Tuned = std::tuple_element_t<
        (kNarrow < 0 ? kIndex / 3 % 3 : 3 + kNarrow / 2 % 3),
        std::tuple<TunedGemm<T, Fp8<T>, Fp8<T>, Bf16, QuantType::ABQuantGrouped>,
                   TunedGemm<T, Fp8<T>, Fp8<T>, Bf16, QuantType::RowColQuant>,
                   TunedGemm<T, Bf16, Bf16, Bf16, QuantType::NoQuant>, TunedGemm<T, Fp16, Int4, Fp16, kInt4Usual>,
                   TunedGemm<T, Bf16, Fp4, Bf16, QuantType::BQuantMx>,
                   TunedGemm<T, Fp8<T>, Fp4, Bf16, QuantType::ABQuantMx>>>;
    Register<typename Tuned::template Kernel<(kNarrow < 0 ? kIndex % 3 : kNarrow % 2)>, kOffsets>(subject, 3);
  } else {
    subject.absent = "this build has fewer AMD chips";
  }
}

template <int kIndex>
void RegisterMxPreset() {
  using T = TargetFor<kGfx950>;
  if constexpr (kInThisPass<T> && T::kHasMx) {
    using Tuned =
        std::tuple_element_t<(kIndex + 2) / 3, std::tuple<TunedGemm<T, Fp8<T>, Fp4, Bf16, QuantType::ABQuantMx>,
                                                          TunedGemm<T, Fp4, Fp4, Bf16, QuantType::ABQuantMx>,
                                                          TunedGemm<T, Fp8<T>, Fp8<T>, Bf16, kPowersOfTwo>>>;
    Register<typename Tuned::template Kernel<(kIndex + 2) % 3>, kOffsets>(SubjectAt(kFirstMxPreset + kIndex), 3);
  } else {
    SubjectAt(kFirstMxPreset + kIndex).absent = "this build has no gfx950 in its place among the chips";
  }
}

template <int kIndex>
void RegisterPreshuffledPreset() {
  using T = TargetFor<kIndex % 2 == 0 ? kGfx942 : kGfx950>;
  if constexpr (kInThisPass<T> && !T::kHasTma) {
    using Element = std::conditional_t<(kIndex < 6), Fp8<T>, Bf16>;
    constexpr QuantType kQuant = std::array{QuantType::RowColQuant, kBlocks, QuantType::NoQuant}[kIndex / 3];
    using Tuned = TunedGemm<T, Element, Preshuffled<Element>, Bf16, kQuant>;
    Register<typename Tuned::template Kernel<kIndex % 3>, kOffsets>(SubjectAt(kFirstPreshuffledPreset + kIndex), 3);
  } else {
    SubjectAt(kFirstPreshuffledPreset + kIndex).absent = "this build has no AMD chip";
  }
}

template <int kIndex, int kEnd, int kShards>
bool RegisterShard() {
  if constexpr (kIndex < kEnd) {
    if constexpr (kIndex < kFirstPreset) {
      RegisterConfig<kIndex>();
    } else if constexpr (kIndex < kFirstMxPreset) {
      RegisterPreset<kIndex - kFirstPreset>();
    } else if constexpr (kIndex < kFirstPreshuffledPreset) {
      RegisterMxPreset<kIndex - kFirstMxPreset>();
    } else {
      RegisterPreshuffledPreset<kIndex - kFirstPreshuffledPreset>();
    }
    RegisterShard<kIndex + kShards, kEnd, kShards>();
  }
  return true;
}

}  // namespace quilt::test
