// Issues NVIDIA's matrix instructions: mma.sync from registers, and the asynchronous WGMMA.
#pragma once

#if defined(__CUDACC__)

#include "quilt/target/nvptx/async.hpp"
#include "quilt/target/nvptx/atoms.hpp"
#include "quilt/target/nvptx/device.hpp"

// Inline assembly takes only literal text and literal operand lists, hence these macros. X(depth and types, the
// constraint of an accumulator, WGMMA's immediates for signs, and the types' bits)
#define QUILT_FOR_TYPE(X)                                                                      \
  if constexpr (kType == DataType::kFp16) X(16, "f32.f16.f16", ".f32", "+f", ", 1, 1", 16);    \
  if constexpr (kType == DataType::kBf16) X(16, "f32.bf16.bf16", ".f32", "+f", ", 1, 1", 16);  \
  if constexpr (kType == DataType::kFp8Ocp) X(32, "f32.e4m3.e4m3", ".f32", "+f", ", 1, 1", 8); \
  if constexpr (kType == DataType::kBf8Ocp) X(32, "f32.e5m2.e5m2", ".f32", "+f", ", 1, 1", 8); \
  if constexpr (kType == DataType::kInt8) X(32, "s32.s8.s8", ".s32", "+r", "", 8)

#define QUILT_MMA(depth, types, sum_type, c, ...)                                          \
  asm("mma.sync.aligned.m16n8k" #depth ".row.col." types sum_type                          \
      " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                   \
      : c(acc[4 * half]), c(acc[4 * half + 1]), c(acc[4 * half + 2]), c(acc[4 * half + 3]) \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[2 * half]), "r"(b[2 * half + 1]))

#define QUILT_FRAGMENT(c, f) \
  c(acc[f][0]), c(acc[f][1]), c(acc[f][2]), c(acc[f][3]), c(acc[f][4]), c(acc[f][5]), c(acc[f][6]), c(acc[f][7])
#define QUILT_ACC_16(c) QUILT_FRAGMENT(c, 0)
#define QUILT_ACC_32(c) QUILT_ACC_16(c), QUILT_FRAGMENT(c, 1)
#define QUILT_ACC_48(c) QUILT_ACC_32(c), QUILT_FRAGMENT(c, 2)
#define QUILT_ACC_64(c) QUILT_ACC_48(c), QUILT_FRAGMENT(c, 3)
#define QUILT_ACC_80(c) QUILT_ACC_64(c), QUILT_FRAGMENT(c, 4)
#define QUILT_ACC_96(c) QUILT_ACC_80(c), QUILT_FRAGMENT(c, 5)
#define QUILT_ACC_112(c) QUILT_ACC_96(c), QUILT_FRAGMENT(c, 6)
#define QUILT_ACC_128(c) QUILT_ACC_112(c), QUILT_FRAGMENT(c, 7)
#define QUILT_NAMES_16 "%0, %1, %2, %3, %4, %5, %6, %7"
#define QUILT_NAMES_32 QUILT_NAMES_16 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define QUILT_NAMES_48 QUILT_NAMES_32 ", %16, %17, %18, %19, %20, %21, %22, %23"
#define QUILT_NAMES_64 QUILT_NAMES_48 ", %24, %25, %26, %27, %28, %29, %30, %31"
#define QUILT_NAMES_80 QUILT_NAMES_64 ", %32, %33, %34, %35, %36, %37, %38, %39"
#define QUILT_NAMES_96 QUILT_NAMES_80 ", %40, %41, %42, %43, %44, %45, %46, %47"
#define QUILT_NAMES_112 QUILT_NAMES_96 ", %48, %49, %50, %51, %52, %53, %54, %55"
#define QUILT_NAMES_128 QUILT_NAMES_112 ", %56, %57, %58, %59, %60, %61, %62, %63"
#define QUILT_OPCODE(width, depth, types) \
  "wgmma.mma_async.sync.aligned.m64n" #width "k" #depth "." types " {" QUILT_NAMES_##width "}, "
// Only 16-bit operands in LDS have a choice of layouts.
#define QUILT_LAYOUTS_16(first, second) ", %" #first ", %" #second
#define QUILT_LAYOUTS_8(first, second)
#define QUILT_LAYOUT_16 ", 0"
#define QUILT_LAYOUT_8
// i0 to i5 number the inputs, which follow the accumulator.
#define QUILT_WIDTH(width, i0, i1, i2, i3, i4, i5, depth, types, unused, c, signs, bits)                              \
  if constexpr (kFragments * 16 == (width) && std::is_integral_v<First>)                                              \
    asm volatile(QUILT_OPCODE(width, depth, types) "%" #i0 ", %" #i1 ", %" #i2 signs QUILT_LAYOUTS_##bits(i3, i4) ";" \
                 : QUILT_ACC_##width(c)                                                                               \
                 : "l"(first), "l"(second), "n"(kAdd ? 1 : 0), "n"(kFirstInPanels), "n"(kSecondInPanels));            \
  else if constexpr (kFragments * 16 == (width))                                                                      \
  asm volatile(QUILT_OPCODE(width, depth, types) "{%" #i0 ", %" #i1 ", %" #i2 ", %" #i3 "}, %" #i4                    \
                                                 ", %" #i5 signs QUILT_LAYOUT_##bits ";"                              \
               : QUILT_ACC_##width(c)                                                                                 \
               : "r"(first[0]), "r"(first[1]), "r"(first[2]), "r"(first[3]), "l"(second), "n"(kAdd ? 1 : 0))
#define QUILT_WGMMA(...)                                   \
  {                                                        \
    QUILT_WIDTH(16, 8, 9, 10, 11, 12, 13, __VA_ARGS__);    \
    QUILT_WIDTH(32, 16, 17, 18, 19, 20, 21, __VA_ARGS__);  \
    QUILT_WIDTH(48, 24, 25, 26, 27, 28, 29, __VA_ARGS__);  \
    QUILT_WIDTH(64, 32, 33, 34, 35, 36, 37, __VA_ARGS__);  \
    QUILT_WIDTH(80, 40, 41, 42, 43, 44, 45, __VA_ARGS__);  \
    QUILT_WIDTH(96, 48, 49, 50, 51, 52, 53, __VA_ARGS__);  \
    QUILT_WIDTH(112, 56, 57, 58, 59, 60, 61, __VA_ARGS__); \
    QUILT_WIDTH(128, 64, 65, 66, 67, 68, 69, __VA_ARGS__); \
  }

namespace quilt::detail {

struct PtxMatrixUnit {
  template <DataType kType, class Acc>
  QUILT_DEVICE static void Multiply(PtxAtom<kType> /*atom*/, const Chunk& a, const Chunk& b, Acc& acc) {
    QUILT_UNROLL
    for (int half = 0; half < 2; ++half) {
      QUILT_FOR_TYPE(QUILT_MMA);
    }
  }

  // Names a place in LDS to WGMMA, in units of chunks, so that stepping through a stage is one addition.
  QUILT_DEVICE static int MatrixAddress(const void* lds) {
    return static_cast<int>(LdsAddress(lds) % (1U << 18) / kChunkBytes);
  }

  // A warpgroup starts acc (+)= first * second: 64 rows by 16 kFragments, kBytes deep. Both operands are in LDS, as
  // swizzled rows of 128 bytes, or in panels.
  template <DataType kType, int kBytes, bool kAdd, bool kFirstInPanels, bool kSecondInPanels, class Acc,
            std::size_t kFragments>
  QUILT_DEVICE static void StartMultiply(int first, int second, Array<Acc, kFragments>& acc) {
    Pin(acc);
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
    Issue<kType, kAdd, kFirstInPanels, kSecondInPanels>(Describe<kFirstInPanels>(first),
                                                        Describe<kSecondInPanels>(second), acc);
    QUILT_UNROLL
    for (int chunk = 2; chunk < kBytes / kChunkBytes; chunk += 2)
      Issue<kType, true, kFirstInPanels, kSecondInPanels>(Describe<kFirstInPanels>(first, chunk),
                                                          Describe<kSecondInPanels>(second, chunk), acc);
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  }

  // This takes the first operand from registers, as mma.sync does. It may add to an accumulator that is still in
  // flight.
  template <DataType kType, bool kAdd, std::size_t kCount, class Acc, std::size_t kFragments>
  QUILT_DEVICE static void StartMultiply(Array<Chunk, kCount> first, int second, Array<Acc, kFragments>& acc) {
    Pin(acc);
    Pin(first);
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
    Issue<kType, kAdd>(first[0], Describe(second), acc);
    QUILT_UNROLL
    for (int i = 1; i < kCount; ++i) Issue<kType, true>(first[i], Describe(second + 2 * i), acc);
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  }

  template <class Acc, std::size_t kFragments>
  QUILT_DEVICE static void AwaitMultiply(Array<Acc, kFragments>& acc) {
    asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
    Pin(acc);
  }

  // Keeps the compiler from moving arithmetic on these registers across this point.
  template <class Acc, std::size_t kFragments>
  QUILT_DEVICE static void Pin(Array<Acc, kFragments>& acc) {
    constexpr std::size_t kEach = sizeof(Acc) / 4;
    QUILT_UNROLL
    for (std::size_t i = 0; i < kFragments * kEach; ++i) {
      if constexpr (std::is_same_v<typename Acc::value_type, float>) {
        asm volatile("" : "+f"(acc[i / kEach][i % kEach])::"memory");
      } else {
        asm volatile("" : "+r"(acc[i / kEach][i % kEach])::"memory");
      }
    }
  }

 private:
  // The operand starts this many `chunks` further along K.
  template <bool kInPanels = false>
  QUILT_DEVICE static std::uint64_t Describe(int address, int chunks = 0) {
    constexpr std::uint64_t kSwizzle128 = std::uint64_t{1} << 62;
    constexpr std::uint64_t kEightRowPitch = std::uint64_t{8 * 128 / kChunkBytes} << 32;
    constexpr int kPanelPitch = kInPanels ? kPanelBytes / kChunkBytes << 16 : 0;
    return kSwizzle128 | kEightRowPitch |
           static_cast<std::uint32_t>(address + kPanelPitch + chunks * (kInPanels ? 64 : 1));
  }

  template <DataType kType, bool kAdd, int kFirstInPanels = 0, int kSecondInPanels = 0, class First, class Acc,
            std::size_t kFragments>
  QUILT_DEVICE static void Issue(const First& first, std::uint64_t second, Array<Acc, kFragments>& acc) {
    QUILT_FOR_TYPE(QUILT_WGMMA);
  }
};

}  // namespace quilt::detail

#endif
