// Warp specialisation on Hopper needs mbarriers, TMA, and the trading of registers.
#pragma once

#include "quilt/core/core.hpp"
#include "quilt/target/nvptx/device.hpp"

#if defined(__CUDACC__)
#include <cuda.h>
#endif

namespace quilt::detail {

// An mbarrier's phase ends when a set number of arrivals, and any bytes that they announced, have come.
struct LdsBarrier {
  std::uint64_t state;
};

inline constexpr int kSwizzleBytes = 128;
// A 16-bit operand whose M or N is contiguous lies in LDS in panels, each 64 of those wide and 64 of K deep.
inline constexpr int kPanelBytes = 64 * kSwizzleBytes;

// Returns the span within which TMA is told to exchange a row's chunks. Rows of two chunks stay in order.
constexpr int SwizzleSpan(int row_bytes) { return row_bytes > 2 * kChunkBytes ? row_bytes : kChunkBytes; }

// TMA copies tiles from this stack of matrices, with zeros past the edges.
struct TmaSource {
  const void* data;
  std::int64_t row_bytes;
  std::int64_t rows;
  std::int64_t layers;
  std::int64_t row_stride;  // in bytes; like `data`, a multiple of 16
  std::int64_t layer_stride;
  int tile_rows;
  int tile_bytes = kSwizzleBytes;  // or a half or a quarter of that
  bool adds = false;               // it has floats, and is for TmaAdd
};

// The hardware reads a TmaSource in this form.
struct alignas(64) TensorMap {
  Array<std::byte, 128> opaque;
};

struct TmaCorner {
  int byte;
  int row;
  int layer;
};

#if defined(__CUDACC__)

struct PtxTma {
  static Status Encode(const TmaSource& source, TensorMap& map) {
    // The runtime is asked for it, so that users need not link the driver's library.
    static const auto kEncode = [] {
      void* function = nullptr;
      cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, cudaEnableDefault);
      return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(function);
    }();
    if (kEncode == nullptr) return {StatusCode::kRuntimeError, "the driver does not offer cuTensorMapEncodeTiled"};
    const int size = source.adds ? 4 : 1;
    const auto sizes =
        std::bit_cast<Array<cuuint64_t, 3>>(std::array{source.row_bytes / size, source.rows, source.layers});
    const auto strides = std::bit_cast<Array<cuuint64_t, 2>>(std::array{source.row_stride, source.layer_stride});
    const Array<cuuint32_t, 3> tile = {static_cast<cuuint32_t>(source.tile_bytes / size),
                                       static_cast<cuuint32_t>(source.tile_rows), 1};
    const Array<cuuint32_t, 3> dense = {1, 1, 1};
    const int span = SwizzleSpan(source.tile_bytes);
    const CUtensorMapSwizzle swizzle = span == 128  ? CU_TENSOR_MAP_SWIZZLE_128B
                                       : span == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
                                                    : CU_TENSOR_MAP_SWIZZLE_NONE;
    const CUresult result = kEncode(reinterpret_cast<CUtensorMap*>(&map),
                                    source.adds ? CU_TENSOR_MAP_DATA_TYPE_FLOAT32 : CU_TENSOR_MAP_DATA_TYPE_UINT8, 3,
                                    const_cast<void*>(source.data), sizes.data(), strides.data(), tile.data(),
                                    dense.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
                                    CU_TENSOR_MAP_L2_PROMOTION_L2_256B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    if (result == CUDA_SUCCESS) return {};
    return {StatusCode::kRuntimeError, Concat("cuTensorMapEncodeTiled: error ", static_cast<int>(result))};
  }

  // Returns true in one lane of the wave.
  QUILT_DEVICE static bool ElectOne() {
    int elected = 0;
    asm volatile("{.reg .pred p; elect.sync _|p, 0xFFFFFFFF; selp.s32 %0, 1, 0, p;}" : "=r"(elected));
    return elected != 0;
  }
  // Waits at a named barrier for `threads` threads. They may be at different instructions, which bar.sync forbids.
  QUILT_DEVICE static void SyncNamed(int barrier, int threads) {
    asm volatile("barrier.sync %0, %1;" ::"r"(barrier + 1), "r"(threads) : "memory");
  }
  template <int kRegisters>
  QUILT_DEVICE static void TakeRegisters() {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
  }
  template <int kRegisters>
  QUILT_DEVICE static void YieldRegisters() {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
  }

  QUILT_DEVICE static void InitBarrier(LdsBarrier* barrier, int arrivals) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(LdsAddress(barrier)), "r"(arrivals) : "memory");
  }
  // Makes initialized barriers visible to TMA.
  QUILT_DEVICE static void PublishBarriers() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }
  // It is predicated, because a branch would split a main loop.
  QUILT_DEVICE static void Arrive(LdsBarrier* barrier, bool really = true) {
    asm volatile(
        "{.reg .pred p; setp.ne.s32 p, %1, 0; @p mbarrier.arrive.shared.b64 _, [%0];}" ::"r"(LdsAddress(barrier)),
        "r"(really ? 1 : 0)
        : "memory");
  }
  // Arrives once all that this thread has started with CopyToLds has landed, and does not wait for that.
  QUILT_DEVICE static void ArriveAfterCopies(LdsBarrier* barrier) {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(LdsAddress(barrier)) : "memory");
  }
  QUILT_DEVICE static void ArriveExpecting(LdsBarrier* barrier, int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(LdsAddress(barrier)), "r"(bytes) : "memory");
  }
  // Returns whether the latest phase of this parity has ended. A new barrier counts as having ended an odd one.
  QUILT_DEVICE static bool HasEnded(LdsBarrier* barrier, int parity) {
    int ended = 0;
    asm volatile("{.reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], %2; selp.s32 %0, 1, 0, p;}"
                 : "=r"(ended)
                 : "r"(LdsAddress(barrier)), "r"(parity)
                 : "memory");
    return ended != 0;
  }
  QUILT_DEVICE static void Await(LdsBarrier* barrier, int parity) {
    asm volatile("{.reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra again;}" ::"r"(
                     LdsAddress(barrier)),
                 "r"(parity)
                 : "memory");
  }

  // A map in global memory needs this, because its address may have held another map before.
  QUILT_DEVICE static void AcquireMap(const TensorMap* map) {
    asm volatile("fence.proxy.tensormap::generic.acquire.gpu [%0], 128;" ::"l"(map) : "memory");
  }
  QUILT_DEVICE static void PrefetchMap(const TensorMap* map) { asm volatile("prefetch.tensormap [%0];" ::"l"(map)); }
  QUILT_DEVICE static void TmaPrefetch(const TensorMap* map, TmaCorner corner) {
    asm volatile("cp.async.bulk.prefetch.tensor.3d.L2.global [%0, {%1, %2, %3}];" ::"l"(map), "r"(corner.byte),
                 "r"(corner.row), "r"(corner.layer));
  }

  // Starts a copy, whose bytes count towards `barrier`. Data that is `used_once` is the first to leave L2.
  QUILT_DEVICE static void TmaLoad(const TensorMap* map, TmaCorner corner, std::byte* to, LdsBarrier* barrier,
                                   bool used_once) {
    asm volatile(
        "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint "
        "[%0], [%1, {%2, %3, %4}], [%5], %6;" ::"r"(LdsAddress(to)),
        "l"(map), "r"(corner.byte), "r"(corner.row), "r"(corner.layer), "r"(LdsAddress(barrier)),
        "l"(used_once ? kEvictFirst : kEvictNormal)
        : "memory");
  }

  // A thread calls this after it writes LDS that a tensor copy will read.
  QUILT_DEVICE static void FenceAsyncProxy() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }
  // Starts a copy to global memory, which leaves out the 16-byte chunks that lie wholly past the edges.
  QUILT_DEVICE static void TmaStore(const TensorMap* map, TmaCorner corner, const std::byte* from) {
    asm volatile(
        "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group.L2::cache_hint [%0, {%1, %2, %3}], [%4], %5;" ::"l"(map),
        "r"(corner.byte), "r"(corner.row), "r"(corner.layer), "r"(LdsAddress(from)), "l"(kEvictFirst)
        : "memory");
  }
  // This adds floats to those that are there.
  QUILT_DEVICE static void TmaAdd(const TensorMap* map, TmaCorner corner, const std::byte* from) {
    asm volatile(
        "cp.reduce.async.bulk.tensor.3d.global.shared::cta.add.tile.bulk_group [%0, {%1, %2, %3}], [%4];" ::"l"(map),
        "r"(corner.byte / 4), "r"(corner.row), "r"(corner.layer), "r"(LdsAddress(from))
        : "memory");
  }
  // Waits until this thread's stores have read their LDS.
  QUILT_DEVICE static void AwaitStores() {
    asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;" ::: "memory");
  }

 private:
  static constexpr std::uint64_t kEvictNormal = 0x1000000000000000;
  static constexpr std::uint64_t kEvictFirst = 0x12F0000000000000;
};

#endif

}  // namespace quilt::detail
