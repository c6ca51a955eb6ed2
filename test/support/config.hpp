// Kernels as values, so that tests can list many and compile each once.
#pragma once

#include <quilt/pipeline/schedule.hpp>
#include <quilt/problem/gemm_problem.hpp>
#include <quilt/quant/quant_type.hpp>

#include <array>

namespace quilt::test {

enum Chip { kGfx942, kGfx90a, kGfx950, kGfx1100, kGfx1201, kGfx1250, kSm90 };
enum Pipe { kMem, kCompV3, kCompV4, kPingPong, kSpecialized };
enum Order { kRows, kGrid, kLocal, kOffsetted, kTicket, kDieLocal, kStreamK };
enum Groups { kList, kOffsets, kCounts, kBatch, kAny };

struct Config {
  Chip chip;
  Pipe pipe;
  DataType a;  // OCP formats stand for the chip's own flavour
  DataType b;
  DataType c;
  QuantType quant;
  TileShape shape;
  Groups groups = kAny;
  Order order = kTicket;
  GemmOptions options{};
  Scheduler scheduler = Scheduler::kIntrawave;
  int stages = 2;
  bool cshuffle = true;
  bool operation = false;  // adds a bf16 bias and a float residual
};

// Short names for the tables below.
using enum DataType;
using enum Layout;
using enum Scheduler;
using enum StoreMode;
using enum TransposeC;
inline constexpr int kWhole = ScaleBlock::kWhole;

// CK Tile tests fp16 with this tile, which needs waves of 64 lanes to fit in registers.
constexpr Config Ck(Pipe pipe, Layout a, Layout b, Scheduler scheduler) {
  return {kGfx942, pipe,   kFp16,  kFp16,    kFp16, {}, {{256, 256, pipe == kCompV4 ? 32 : 64}, {2, 2, 1}},
          kList,   kLocal, {a, b}, scheduler};
}

inline constexpr QuantType kBlocks = QuantType::ABQuantGrouped;

inline constexpr QuantType kInt4Blocks = {{}, {1, 32, kFloat32}};
inline constexpr QuantType kInt4Usual = {{}, {1, 128, kFp16}};
inline constexpr QuantType kMx = QuantType::ABQuantMx;
inline constexpr QuantType kPowersOfTwo = {{1, 128, kE8m0}, {128, 128, kE8m0}};

inline constexpr auto kConfigs = std::to_array<Config>({
    // The main job, on every chip.
    {kGfx942, kCompV3, kFp8Ocp, kFp8Ocp, kBf16, kBlocks, {{128, 128, 128}, {2, 2, 1}}},
    {kGfx90a, kCompV3, kFp8Ocp, kFp8Ocp, kBf16, kBlocks, {{128, 128, 128}, {2, 2, 1}}, kAny, kRows},
    {kGfx950, kPingPong, kFp8Ocp, kFp8Ocp, kBf16, kBlocks, {{128, 64, 128}, {2, 2, 1}}, kAny, kDieLocal},
    {kGfx1100, kCompV4, kFp8Ocp, kFp8Ocp, kBf16, kBlocks, {{128, 64, 64}, {4, 2, 1}}},
    {kGfx1201, kCompV3, kFp8Ocp, kFp8Ocp, kBf16, kBlocks, {{128, 128, 128}, {4, 2, 1}}, kAny, kOffsetted},
    {kSm90, kCompV3, kFp8Ocp, kFp8Ocp, kBf16, kBlocks, {{128, 128, 128}, {4, 2, 1}}},
    {kSm90, kSpecialized, kFp8Ocp, kFp8Ocp, kBf16, kBlocks, {{256, 128, 128}, {4, 2, 1}}},
    // Single cases; `Named` below gives their names.
    {kSm90, kSpecialized, kFp8Ocp, kFp8Ocp, kFloat32, QuantType::TensorQuant, {{64, 64, 128}, {4, 1, 1}}, kList},
    {kGfx90a, kCompV3, kFp8Fnuz, kFp8Fnuz, kFloat32, QuantType::RowColQuant, {{32, 64, 64}, {2, 2, 1}}, kList},
    {kGfx942,
     kCompV3,
     kFp8Ocp,
     kFp8Ocp,
     kBf16,
     kBlocks,
     {{32, 128, 128}, {2, 2, 1}},
     kAny,
     kRows,
     {.pad_m = false, .pad_n = false, .pad_k = false, .split_k = false}},
    {kGfx942,
     kCompV4,
     kFp8Ocp,
     kFp8Ocp,
     kBf16,
     QuantType::AQuantGrouped,
     {{32, 64, 128}, {2, 2, 1}},
     kList,
     kRows,
     {},
     kIntrawave,
     2,
     true,
     true},
    Ck(kMem, kRowMajor, kColumnMajor, kIntrawave),
    Ck(kMem, kColumnMajor, kRowMajor, kInterwave),
    Ck(kCompV3, kRowMajor, kRowMajor, kIntrawave),
    Ck(kCompV3, kColumnMajor, kColumnMajor, kInterwave),
    Ck(kCompV4, kRowMajor, kColumnMajor, kInterwave),
    Ck(kCompV4, kColumnMajor, kRowMajor, kIntrawave),
    {kSm90, kSpecialized, kFp16, kFp16, kFp16, {}, {{256, 128, 64}, {4, 2, 1}}, kList},
    // Int4 weights, sliced both ways at once, on every chip and every pipeline.
    {kGfx942, kMem, kBf16, kInt4, kFloat32, kInt4Blocks, {{16, 32, 256}, {1, 1, 4}}, kAny, kStreamK},
    {kGfx90a, kCompV3, kFp16, kInt4, kFloat32, kInt4Blocks, {{32, 64, 128}, {1, 2, 2}}, kList, kStreamK},
    {kGfx950, kPingPong, kFp16, kInt4, kFloat32, kInt4Blocks, {{32, 64, 128}, {1, 2, 2}}, kList, kStreamK},
    {kGfx1100, kMem, kBf16, kInt4, kFloat32, kInt4Blocks, {{16, 64, 128}, {1, 2, 2}}, kList, kStreamK},
    {kGfx1201, kCompV4, kFp16, kInt4, kFloat32, kInt4Blocks, {{32, 64, 128}, {1, 2, 2}}, kList, kStreamK},
    {kSm90, kSpecialized, kBf16, kInt4, kFloat32, kInt4Blocks, {{64, 64, 128}, {4, 1, 2}}, kList, kStreamK},
    {kSm90, kSpecialized, kFp16, kInt4, kFloat32, kInt4Usual, {{64, 256, 64}, {1, 8, 1}}, kList, kStreamK},
    {kSm90, kSpecialized, kFp16, kInt4, kFloat32, kInt4Usual, {{128, 128, 256}, {2, 4, 1}}, kList, kStreamK},
    // MXFP4 weights: decoded, and by each way into gfx950's scaled instruction.
    {kGfx942, kMem, kFp16, kFp4, kFloat32, QuantType::BQuantMx, {{16, 32, 128}, {1, 1, 2}}, kList, kStreamK},
    {kGfx950, kCompV3, kFp8Ocp, kFp4, kFloat32, kMx, {{32, 64, 256}, {2, 1, 2}}, kList, kStreamK},
    {kGfx950, kCompV4, kFp4, kFp4, kFloat32, kMx, {{64, 64, 256}, {2, 2, 1}, kNo}, kList, kStreamK},
    {kGfx950, kMem, kFp8Ocp, kFp8Ocp, kFloat32, kMx, {{32, 32, 128}, {1, 2, 1}}, kList, kStreamK},
    {kGfx950, kPingPong, kFp4, kBf8Ocp, kFloat32, QuantType::BQuantMx, {{32, 32, 128}, {2, 1, 1}}, kList, kStreamK},
    {kSm90, kSpecialized, kBf16, kFp4, kFloat32, QuantType::BQuantMx, {{32, 256, 128}, {1, 8, 1}}, kList, kStreamK},
    {kSm90, kSpecialized, kBf16, kFp4, kFloat32, QuantType::BQuantMx, {{64, 128, 256}, {1, 8, 1}}, kList, kStreamK},
#include "support/option_pairs.inc"
    // These take gfx1250's instructions that its presets leave out, and an odd number of fragments with scales.
    {kGfx1250, kMem, kInt8, kInt8, kInt32, {}, {{32, 32, 32}, {2, 1, 1}}, kList, kRows, {kColumnMajor, kRowMajor}},
    {kGfx1250, kCompV3, kFp16, kFp16, kFloat32, {}, {{32, 32, 16}, {1, 2, 1}}, kList, kStreamK},
    {kGfx1250, kPingPong, kBf8Ocp, kBf8Ocp, kFloat32, kBlocks, {{32, 64, 64}, {2, 2, 1}}, kList, kRows},
    {kGfx1250, kCompV4, kFp4, kFp4, kFloat32, kMx, {{48, 96, 256}, {1, 2, 2}, kNo}, kList, kStreamK},
    {kGfx1250, kCompV3, kFp8Ocp, kFp8Ocp, kFloat32, kPowersOfTwo, {{32, 64, 128}, {2, 2, 1}}, kList, kRows},
    {kGfx950, kCompV3, kFp8Ocp, kFp4, kFloat32, kMx, {{96, 80, 128}, {2, 1, 1}}, kList, kRows},
    // The tiles of Hopper's wide and decode presets.
    {kSm90, kSpecialized, kFp8Ocp, kFp8Ocp, kBf16, kBlocks, {{128, 256, 128}, {4, 2, 1}}, kOffsets},
    {kSm90, kSpecialized, kFp8Ocp, kFp8Ocp, kBf16, QuantType::RowColQuant, {{256, 64, 128}, {4, 2, 1}}, kOffsets},
    {kSm90,
     kSpecialized,
     kFp8Ocp,
     kFp8Ocp,
     kBf16,
     kBlocks,
     {{128, 128, 128}, {4, 2, 1}},
     kOffsets,
     kTicket,
     {.aligned = false}},
});

// Indices of kConfigs.
enum Named {
  kFirstMain = 0,
  kMainSpecialized = 6,
  kHopperFloat,
  kDecodedFnuz,
  kUnpadded,
  kBiasedAQuant,
  kFirstCk,
  kFirstInt4 = kFirstCk + 7,
  kFirstMx = kFirstInt4 + 8,
  kFirstPair = kFirstMx + 7,
  kConfigCount = kConfigs.size(),
  kUnaligned = kConfigCount - 1,
  // The AMD presets follow: for each chip, each of block-scaled FP8, row/column FP8 and bf16, and each regime.
  kFirstPreset = kConfigCount,
  // Then for each chip, each of int4 weights, MXFP4 weights and MXFP8 by MXFP4, and each of two regimes.
  kFirstNarrowPreset = kFirstPreset + 9 * kSm90,
  // Then, for gfx950 alone, the third of MXFP8 by MXFP4, and three each for MXFP4 by MXFP4 and for powers of two.
  kFirstMxPreset = kFirstNarrowPreset + 6 * kSm90,
  // Then, with preshuffled weights, the three regimes of the first three kinds, which gfx942 and gfx950 take in turn.
  kFirstPreshuffledPreset = kFirstMxPreset + 7,
  kSubjectCount = kFirstPreshuffledPreset + 9,
};

}  // namespace quilt::test
