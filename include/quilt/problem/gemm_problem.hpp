// GemmProblem holds the target, element types, tile and options that the three parts of a kernel share.
#pragma once

#include "quilt/problem/host_args.hpp"
#include "quilt/problem/tile_rows.hpp"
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
  bool gather_a = false;  // the group's `ids` name its rows of A
  bool gated = false;     // B's columns are gates and ups, and a tile takes them in pairs, for FusedEpilogue
  // Without this WarpSpecializedPipeline takes rows of A and B that start on multiples of 8 bytes, and not just of 16.
  bool aligned = true;
  // A stack's offsets divide K. If K is contiguous in A or B, or scales vary along it, they must be multiples of 128.
  bool ragged_k = false;
};

// This says what a kernel computes, as a value. Every kernel has its own in kFormat.
struct GemmFormat {
  DataType a;
  DataType b;
  DataType c;
  QuantType quant{};
  GemmOptions options{};
  std::array<int, kMaxExtraTensors> extra_bytes{};  // an element's size for each extra tensor in use
  bool fused = false;                               // whether the epilogue reads a group's `fusion`
  DataType bias = DataType::kFloat32;
  bool zero_points = false;  // a group may bring bz_ptr and its own block_BQ
  int operation_size = 0;
  bool needs_operation = false;  // it has members with no defaults
  ScaleBlock c_scales{};         // if the epilogue quantizes
  bool column_factors = false;   // a group may bring bg_ptr
  DataType staged = c;           // the problem's type for C, if the epilogue stores another
};

namespace detail {

// A pipeline's way with B decides where its scales can apply.
enum class WayOfB : std::uint8_t {
  kWidenedForLds,       // an 8-bit B is widened on its way to LDS
  kWidenedInRegisters,  // it lies in LDS as it is stored
  kByLane,              // each lane loads its own part, with its scales, and there is no table of them
};

constexpr bool CanMultiply(DataType a, DataType b) {
  if (SizeOf(a) == 2) return a == b || IsFloat8(b) || b == DataType::kInt8 || IsFourBit(b);
  if (IsFloat8(a)) return a == b || IsFourBit(b);
  if (IsFourBit(a) && IsFloat8(b)) return true;
  return a == b && (a == DataType::kInt8 || a == DataType::kFp4);
}

}  // namespace detail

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
  // These are at least 1, so that a bad shape gets the message below and no others.
  static constexpr int kWavesM = detail::Max(kTileShape.waves.m, 1);
  static constexpr int kWavesN = detail::Max(kTileShape.waves.n, 1);
  static constexpr int kWavesK = detail::Max(kTileShape.waves.k, 1);
  static constexpr int kWaves = kWavesM * kWavesN * kWavesK;
  // A narrower operand is decoded to this type.
  static constexpr DataType kWideType = !detail::IsFourBit(kAType)   ? kAType
                                        : !detail::IsFourBit(kBType) ? kBType
                                                                     : kDataTypeOf<Fp8<T>>;

 private:
  static constexpr detail::TileRows kRows = detail::RowsOf(kTileShape);
  static constexpr bool kFourBitA = detail::IsFourBit(kAType);
  static constexpr bool kFourBitB = detail::IsFourBit(kBType);
  static constexpr bool kSparse = kGemmOptions.sparse_a;
  static constexpr bool kPreshuffled = kGemmOptions.preshuffled_b;
  static constexpr int kStepBytes = kTileK * detail::Min(detail::BitsOf(kAType), detail::BitsOf(kBType)) / 8;

  QUILT_RULE(kBuildable,
             "this compiler cannot build for this GPU; use hipcc for AMD, nvcc for Sm90, or quilt::Simulated<T>",
             T::kLaunchable);
  QUILT_RULE(kTypesMatch,
             "A and B must have one type of 8 or 16 bits, or both be Fp4; or a float may meet a narrower type: "
             "8 or 4 bits in B, or four bits in A with an 8-bit float in B",
             detail::CanMultiply(kAType, kBType));
  QUILT_RULE(kRightFlavour,
             "this target has the other flavour of FP8 (gfx942 has FNUZ, the others OCP); use quilt::Fp8<T>",
             !detail::IsFloat8(kWideType) || !T::kHasFp8 || detail::IsFnuz(kWideType) == T::kFnuz);
  QUILT_RULE(kWideOutput, "C must be bf16, fp16 or float, or int32 when A and B are int8",
             SizeOf(kCType) >= 2 && (kCType != DataType::kInt32 || kAType == DataType::kInt8));
  QUILT_RULE(kWaveGrid, "waves must be {m, n, k}, all positive, with at most 1024 threads in all",
             kTileShape.waves.m > 0 && kTileShape.waves.n > 0 && kTileShape.waves.k > 0 &&
                 kWaves * T::kWaveSize <= 1024);
  QUILT_RULE(kWholeFragments,
             "each wave's share of the block must be a multiple of 16 along M and N; change block or waves",
             kTileM > 0 && kTileM % (16 * kWavesM) == 0 && kTileN > 0 && kTileN % (16 * kWavesN) == 0);
  QUILT_RULE(kWholeHeights,
             "heights.step must be a multiple of 16 times waves.m, and divide heights.least and the block's M",
             kTileShape.heights.least == 0 ||
                 (kRows.step > 0 && kRows.step % (16 * kWavesM) == 0 && kRows.least % kRows.step == 0 &&
                  kTileM % kRows.step == 0 && kRows.least > 0 && kRows.least <= kTileM));
  QUILT_RULE(kPowerOfTwoStep,
             "the block's K must be a power of two that spans 32 to 512 bytes of the narrower operand, or that for "
             "each wave along K",
             std::has_single_bit(static_cast<unsigned>(kStepBytes)) && kStepBytes >= 32 && kStepBytes <= 512 * kWavesK);
  QUILT_RULE(kWholeShares, "waves along K must be a power of two, and each needs 32 or more of the block's K",
             kWavesK == 1 || kTileK % (32 * kWavesK) == 0);
  QUILT_RULE(kEnoughThreads, "the block needs a thread for each 16 bytes along K; use more waves or a smaller K",
             kTileK* SizeOf(kWideType) <= 16 * kWaves * T::kWaveSize);
  QUILT_RULE(kPairsAlongK, "a four-bit operand must have K contiguous, as the default layouts do",
             (!kFourBitA || kGemmOptions.a_layout == Layout::kRowMajor) &&
                 (!kFourBitB || kGemmOptions.b_layout == Layout::kColumnMajor));
  QUILT_RULE(kCanBeSparse, "sparse_a needs a row-major fp16 or bf16 A, a block K of 32 to 128, and no TransposeC::kYes",
             !kSparse || (SizeOf(kAType) == 2 && kGemmOptions.a_layout == Layout::kRowMajor && kTileK >= 32 &&
                          kTileK <= 128 && kTileShape.transpose_c != TransposeC::kYes));
  QUILT_RULE(kCanBePreshuffled, "preshuffled_b needs A and B of one type of 8 or 16 bits, and the default b_layout",
             !kPreshuffled || (kAType == kBType && !kFourBitB && kGemmOptions.b_layout == Layout::kColumnMajor));
  QUILT_RULE(kCanGather, "gather_a needs a row-major A that is not sparse",
             !kGemmOptions.gather_a || (kGemmOptions.a_layout == Layout::kRowMajor && !kSparse));
  QUILT_RULE(kCanBeRagged, "ragged_k needs pad_k, no split_k, and operands that are neither packed, gathered nor gated",
             !kGemmOptions.ragged_k || (kGemmOptions.pad_k && !kGemmOptions.split_k && !kSparse && !kPreshuffled &&
                                        !kFourBitA && !kFourBitB && !kGemmOptions.gather_a && !kGemmOptions.gated));

 public:
  static constexpr bool kValid = kBuildable && kTypesMatch && kRightFlavour && kWideOutput && kWaveGrid &&
                                 kWholeFragments && kWholeHeights && kPowerOfTwoStep && kWholeShares &&
                                 kEnoughThreads && kPairsAlongK && kCanBeSparse && kCanBePreshuffled && kCanGather &&
                                 kCanBeRagged;
};

}  // namespace quilt
