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

template <int kIndex>
struct Compose {
  static constexpr Config kConfig = kConfigs[kIndex];
  using T = TargetFor<kConfig.chip>;
  using Problem = GemmProblem<T, ElementOf<Flavour(kConfig.a, T::kFnuz, !T::kHasFp8)>,
                              ElementOf<Flavour(kConfig.b, T::kFnuz, !T::kHasFp8)>, ElementOf<kConfig.c>,
                              Fit(kConfig.shape, T::kWaveSize), kConfig.options>;
  using Partitioner =
      std::tuple_element_t<kConfig.order, std::tuple<GemmTile1DPartitioner<Problem>, GemmTile2DPartitioner<Problem>,
                                                     GemmSpatiallyLocalTilePartitioner<Problem>,
                                                     OffsettedTile1DPartitioner<GemmTile1DPartitioner<Problem>>,
                                                     TicketTilePartitioner<Problem>>>;
  using Pipeline = std::tuple_element_t<
      kConfig.pipe,
      std::tuple<MemPipeline<Problem, kConfig.scheduler, kConfig.stages>, CompV3Pipeline<Problem, kConfig.scheduler>,
                 CompV4Pipeline<Problem, kConfig.scheduler>, WarpSpecializedPipeline<Problem>>>;
  using Operation =
      std::conditional_t<kConfig.operation, AddBiasAndResidual<std::conditional_t<kConfig.c == kInt32, int, float>>,
                         PassThrough>;
  using Epilogue =
      std::conditional_t<kConfig.cshuffle, CShuffleEpilogue<Problem, Operation>, Default2DEpilogue<Problem, Operation>>;
  using Kernel = QuantGroupedGemmKernel<Partitioner, Pipeline, Epilogue, kConfig.quant>;
};

template <int kIndex>
void Register() {
  constexpr Config kConfig = kConfigs[kIndex];
  if constexpr (kConfig.pipe != kSpecialized || TargetFor<kConfig.chip>::kAsyncUnits) {
    using Kernel = typename Compose<kIndex>::Kernel;
    Subject& subject = SubjectAt(kIndex);
    subject.name = Kernel::GetName();
    subject.absent = "";
    subject.format = Kernel::kFormat;
    subject.tile = Kernel::Problem::kShape.block;
    subject.groups = kConfig.groups;
    subject.prefetch = kConfig.pipe == kMem ? kConfig.stages : kConfig.pipe == kSpecialized ? 8 : 3;
    subject.short_fp8_sums = kConfig.pipe == kSpecialized && detail::IsFloat8(kConfig.a);
    subject.check_device = Kernel::Target::CheckDevice;
    if constexpr (kConfig.groups == kList || kConfig.groups == kAny) {
      subject.list = {Kernel::GetWorkSpaceSize, Kernel::GridSize, Launch<Kernel>};
    }
    if constexpr (kConfig.groups != kList) subject.stack = {Kernel::GetWorkSpaceSize, Kernel::GridSize, Launch<Kernel>};
  }
}

template <int kIndex, int kShards>
bool RegisterShard() {
  if constexpr (kIndex < kConfigCount) {
    Register<kIndex>();
    RegisterShard<kIndex + kShards, kShards>();
  }
  return true;
}

}  // namespace quilt::test
