// Multiplies a few rows by the int4 weights of a GPTQ checkpoint. There are too few tiles to fill a chip, so K is
// sliced twice: between two sets of waves in each workgroup, and among workgroups by stream-K.
#include <quilt/quilt.hpp>

#include <iostream>

namespace {

using Gpu = QUILT_EXAMPLE_TARGET;
using Problem = quilt::GemmProblem<Gpu, quilt::Fp16, quilt::Int4, quilt::Fp16,
                                   quilt::TileShape{.block = {16, 64, 256}, .waves = {1, 2, 2}}>;
constexpr quilt::QuantType kScales{.b = {.rows = 1, .k = 128, .type = quilt::DataType::kFp16}};
using Kernel = quilt::QuantGroupedGemmKernel<quilt::StreamKTilePartitioner<Problem>, quilt::MemPipeline<Problem>,
                                             quilt::CShuffleEpilogue<Problem>, kScales>;

quilt::Status Run() {
  using enum quilt::DataType;
  using Buffer = quilt::DeviceBuffer<Gpu>;
  constexpr int kM = 4;
  constexpr int kN = 64;
  constexpr int kK = 4096;

  // Random stand-ins for a checkpoint's tensors.
  const auto qweight = quilt::HostTensor(kInt32, kK / 8, kN).FillUniform(-0x1p31, 0x1p31, 1);
  const auto qzeros = quilt::HostTensor(kInt32, kK / 128, kN / 8).FillUniform(-0x1p31, 0x1p31, 2);
  const auto scales = quilt::HostTensor(kFp16, kK / 128, kN).FillUniform(0.01, 0.02, 3);
  quilt::FourBitWeights weights;
  QUILT_TRY(quilt::FromGptq(qweight, qzeros, scales, weights, {.version = 1}));

  const auto a = quilt::HostTensor(kFp16, kM, kK).FillUniform(-1, 1, 4);
  quilt::HostTensor e(kFp16, kM, kN);
  const Buffer device_a(a);
  const Buffer device_e(e);
  const Buffer values(weights.values);
  const Buffer device_scales(weights.scales);
  const Buffer zero_points(weights.zero_points);
  const quilt::StackedGemmHostArgs args{weights.Describe({.a_ptr = device_a.data(),
                                                          .b_ptr = values.data(),
                                                          .e_ptr = device_e.data(),
                                                          .bq_ptr = device_scales.data(),
                                                          .M = kM,
                                                          .bz_ptr = zero_points.data()})};
  const Buffer workspace(Kernel::GetWorkSpaceSize(args));  // counters and partial sums; it may hold anything
  QUILT_TRY(quilt::Launch<Kernel>(args, workspace));

  device_e.Read(e);
  return quilt::ReferenceGemm(a, weights.Dequantize()).Check(e);
}

}  // namespace

int main() {
  const quilt::Status status = Run();
  std::cout << (status ? "verified" : status.message()) << '\n';
  return status ? 0 : 1;
}
