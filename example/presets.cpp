// One program for several chips: it finds the device's, lists that chip's presets, and runs each on ragged groups.
#include <quilt/quilt.hpp>

#include <cstdint>
#include <iostream>
#include <vector>

namespace {

constexpr quilt::QuantType kQuant = quilt::QuantType::ABQuantGrouped;
constexpr int kM = 140;
constexpr int kN = 136;
constexpr int kK = 656;

template <quilt::Target T>
quilt::Status RunPresets() {
  using Gemm = quilt::TunedGemm<T, quilt::Fp8<T>, quilt::Fp8<T>, quilt::Bf16, kQuant>;
  using Buffer = quilt::DeviceBuffer<T>;
  constexpr quilt::DataType kFp8 = quilt::kDataTypeOf<quilt::Fp8<T>>;
  const auto a = quilt::HostTensor(kFp8, kM, kK).FillIntegers(-4, 4, 1);
  const auto b = quilt::HostTensor(kFp8, kK, kN, quilt::Layout::kColumnMajor).FillIntegers(-4, 4, 2);
  const auto a_scales = quilt::MakeAScales(kQuant, kM, kK).FillUniform(0.5, 1, 3);
  const auto b_scales = quilt::MakeBScales(kQuant, kK, kN).FillUniform(0.5, 1, 4);
  const quilt::ReferenceGemm reference(a, b, kQuant, a_scales, b_scales);
  const Buffer device_a(a);
  const Buffer device_b(b);
  const Buffer device_a_scales(a_scales);
  const Buffer device_b_scales(b_scales);
  const Buffer ends(std::vector<std::int32_t>{3, 3, kM});

  for (const quilt::Preset& preset : Gemm::kPresets) {
    const auto [m, n, k] = preset.shape.block;
    std::cout << T::kName << ' ' << preset.name << ": " << preset.pipeline << ' ' << m << 'x' << n << 'x' << k << '\n';
    quilt::HostTensor e(quilt::DataType::kBf16, kM, kN);
    const Buffer device_e(e);
    // The three groups share their weights, so that one reference serves.
    const quilt::StackedGemmHostArgs groups{.gemm = quilt::QuantGroupedGemmHostArgs{.a_ptr = device_a.data(),
                                                                                    .b_ptr = device_b.data(),
                                                                                    .e_ptr = device_e.data(),
                                                                                    .aq_ptr = device_a_scales.data(),
                                                                                    .bq_ptr = device_b_scales.data(),
                                                                                    .M = kM,
                                                                                    .N = kN,
                                                                                    .K = kK},
                                            .group_count = 3,
                                            .offsets = ends.template data<std::int32_t>(),
                                            .group_stride_B = 0,
                                            .group_stride_BQ = 0};
    const Buffer workspace(Gemm::GetWorkSpaceSize(groups));
    QUILT_TRY(Gemm::Launch(groups, workspace, {}, quilt::TuningOptions{.preset = preset.name}));
    device_e.Read(e);
    QUILT_TRY(reference.Check(e));
  }
  return {};
}

}  // namespace

int main() {
  const quilt::Status status =
      quilt::WithDeviceTarget<QUILT_EXAMPLE_TARGETS>([]<class T>(T) { return RunPresets<T>(); });
  std::cout << (status ? "verified" : status.message()) << '\n';
  return status ? 0 : 1;
}
