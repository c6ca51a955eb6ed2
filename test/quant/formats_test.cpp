// A weight format that is written outside the library is decoded by its own values, in every kind of kernel.
#include <cmath>

#include "support/config.hpp"
#include "support/small_gemm.hpp"

namespace quilt::test {
namespace {

// It has MXFP4's scales, so gfx950's instruction would read it as MXFP4 if it were asked.
template <DataType kCodes>
struct Powers {
  static constexpr DataType kStorage = kCodes;
  static constexpr ScaleBlock kScales = QuantType::BQuantMx.b;
  static constexpr float Value(unsigned code) {
    return static_cast<float>(1 << code / 2) * (code % 2 == 0 ? 0.25F : -0.375F);
  }
};

template <class T, class A, class Format, template <class...> class Pipeline, TileShape kShape>
void MultipliesByItsValues() {
  if (const Status status = T::CheckDevice(); !status) GTEST_SKIP() << status;
  using Problem = GemmProblem<T, A, Format, float, kShape, GemmOptions{.split_k = false}>;
  using Kernel = QuantGroupedGemmKernel<GemmTile1DPartitioner<Problem>, Pipeline<Problem>, CShuffleEpilogue<Problem>,
                                        QuantType{{}, Format::kScales}>;
  SmallGemm gemm(kDataTypeOf<A>, Format::kStorage);
  auto codes = HostTensor(kInt8, SmallGemm::kK, SmallGemm::kN).FillIntegers(0, 15, 5);
  for (int n = 0; n < SmallGemm::kN; ++n) {
    for (int k = 0; k < SmallGemm::kK; k += 2) *gemm.b.At(k, n) = *codes.At(k, n) | *codes.At(k + 1, n) << 4;
  }
  const auto values = HostTensor(kFloat32, SmallGemm::kK, SmallGemm::kN).Fill([&](auto k, auto n) {
    return Format::Value(static_cast<unsigned>(codes(k, n)));
  });
  const auto scales = MakeBScales(Kernel::kQuantType, SmallGemm::kK, SmallGemm::kN).FillUniform(0.5, 2, 6);
  const Buffer device_scales(scales);
  QuantGroupedGemmHostArgs group;
  group.bq_ptr = device_scales.data();
  ASSERT_TRUE(gemm.Run<Kernel>(group));
  EXPECT_TRUE(gemm.Gave(ReferenceGemm(gemm.a, values, Kernel::kQuantType, {}, scales)));
  group.bz_ptr = device_scales.data();
  EXPECT_EQ(gemm.Run<Kernel>(group).code(), StatusCode::kUnsupported);
}

template <class Problem>
using Portable = CompV3Pipeline<Problem>;

template <class T>
void MultipliesByWgmma() {
  if constexpr (T::kHasWgmma) {
    MultipliesByItsValues<T, Fp16, Powers<kFp4>, WarpSpecializedPipeline, TileShape{{32, 128, 128}, {1, 8, 1}}>();
  } else {
    GTEST_SKIP() << "this build has no target with TMA and WGMMA";
  }
}

TEST(OwnFormat, IsDecodedToSixteenBits) {
  MultipliesByItsValues<TargetFor<kGfx942>, Bf16, Powers<kInt4>, Portable, TileShape{{32, 64, 128}, {2, 2, 1}}>();
}

TEST(OwnFormat, IsDecodedToEightBitsAndNotLeftToTheMxInstruction) {
  using T = TargetFor<kGfx950>;
  MultipliesByItsValues<T, Fp8<T>, Powers<kFp4>, Portable, TileShape{{32, 64, 128}, {2, 2, 1}}>();
}

TEST(OwnFormat, IsDecodedForWgmma) { MultipliesByWgmma<TargetFor<kSm90>>(); }

}  // namespace
}  // namespace quilt::test
