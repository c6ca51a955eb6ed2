// GemmProblem: the target, element types, tile and options that the three parts of a kernel share.
#pragma once

#include <bit>
#include <cstdint>

#include "quilt/core/numbers.hpp"
#include "quilt/core/rule.hpp"
#include "quilt/core/shape.hpp"
#include "quilt/target/target.hpp"

namespace quilt {

enum class StoreMode : std::uint8_t {
  kSet,
  kAtomicAdd,  // C += result, with the result rounded to C's type first
};

// A is M x K, B is K x N and C is M x N. The default layouts have K contiguous in both A and B.
struct GemmOptions {
  Layout a_layout = Layout::kRowMajor;
  Layout b_layout = Layout::kColumnMajor;
  Layout c_layout = Layout::kRowMajor;
  // Without padding a kernel is leaner, and refuses a size that is not a multiple of its tile's.
  bool pad_m = true;
  bool pad_n = true;
  bool pad_k = true;
  bool split_k = true;         // without it a kernel is leaner, and refuses a k_batch above 1
  bool sparse_a = false;       // A comes from CompressSparseA
  bool preshuffled_b = false;  // B comes from PreshuffleB
  StoreMode store = StoreMode::kSet;
};

template <Target T, class A, class B, class C, TileShape kTileShape, GemmOptions kGemmOptions = GemmOptions{}>
struct GemmProblem {
  using Target = T;
  using ADataType = A;
  using BDataType = B;
  using CDataType = C;
  static constexpr DataType kAType = kDataTypeOf<A>;
  static constexpr DataType kBType = kDataTypeOf<B>;
  static constexpr DataType kCType = kDataTypeOf<C>;
  static constexpr TileShape kShape = kTileShape;
  static constexpr GemmOptions kOptions = kGemmOptions;
  static constexpr int kTileM = kTileShape.block.m;
  static constexpr int kTileN = kTileShape.block.n;
  static constexpr int kTileK = kTileShape.block.k;
  // At least 1, so that a bad shape gets the message below and no others.
  static constexpr int kWavesM = detail::Max(kTileShape.waves.m, 1);
  static constexpr int kWavesN = detail::Max(kTileShape.waves.n, 1);
  static constexpr int kWaves = kWavesM * kWavesN;

 private:
  static constexpr bool kMixed = SizeOf(kAType) == 2 && detail::IsFloat8(kBType);
  static constexpr bool kSparse = kGemmOptions.sparse_a;
  static constexpr bool kPreshuffled = kGemmOptions.preshuffled_b;
  static constexpr int kStepBytes = kTileK * SizeOf(kBType);

  QUILT_RULE(kBuildable,
             "this compiler cannot build for this GPU; use hipcc for AMD, nvcc for Sm90, or quilt::Simulated<T>",
             T::kLaunchable);
  QUILT_RULE(kTypesMatch, "A and B must have one type of 8 or 16 bits, or A must be fp16 or bf16 and B an 8-bit float",
             SizeOf(kAType) <= 2 && (kAType == kBType || kMixed));
  QUILT_RULE(kRightFlavour,
             "this target has the other flavour of FP8 (gfx942 has FNUZ, the others OCP); use quilt::Fp8<T>",
             !detail::IsFloat8(kAType) || !T::kHasFp8 || detail::IsFnuz(kAType) == T::kFnuz);
  QUILT_RULE(kWideOutput, "C must be bf16, fp16 or float, or int32 when A and B are int8",
             SizeOf(kCType) >= 2 && (kCType != DataType::kInt32 || kAType == DataType::kInt8));
  QUILT_RULE(kWaveGrid, "waves must be {m, n, 1}, with at most 1024 threads in all",
             kTileShape.waves.m > 0 && kTileShape.waves.n > 0 && kTileShape.waves.k == 1 &&
                 kWaves * T::kWaveSize <= 1024);
  QUILT_RULE(kWholeFragments,
             "each wave's share of the block must be a multiple of 16 along M and N; change block or waves",
             kTileM > 0 && kTileM % (16 * kWavesM) == 0 && kTileN > 0 && kTileN % (16 * kWavesN) == 0);
  QUILT_RULE(kPowerOfTwoStep, "the block's K must be a power of two that spans 32 to 512 bytes of B",
             std::has_single_bit(static_cast<unsigned>(kStepBytes)) && kStepBytes >= 32 && kStepBytes <= 512);
  QUILT_RULE(kCanBeSparse, "sparse_a needs a row-major fp16 or bf16 A, a block K of 32 to 128, and no TransposeC::kYes",
             !kSparse || (SizeOf(kAType) == 2 && kGemmOptions.a_layout == Layout::kRowMajor && kTileK >= 32 &&
                          kTileK <= 128 && kTileShape.transpose_c != TransposeC::kYes));
  QUILT_RULE(kCanBePreshuffled, "preshuffled_b needs A and B of one type and the default b_layout",
             !kPreshuffled || (kAType == kBType && kGemmOptions.b_layout == Layout::kColumnMajor));

 public:
  static constexpr bool kValid = kBuildable && kTypesMatch && kRightFlavour && kWideOutput && kWaveGrid &&
                                 kWholeFragments && kPowerOfTwoStep && kCanBeSparse && kCanBePreshuffled;
};

}  // namespace quilt
