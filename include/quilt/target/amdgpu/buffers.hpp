// AMD's buffer loads go into registers or straight into LDS. Their addresses cost no vector arithmetic.
#pragma once

#if defined(__HIP__)

#include "quilt/target/amdgpu/matrix.hpp"

namespace quilt::detail {

// These name LLVM's intrinsics, because clang has had builtins for them only since version 19.
using BufferResource = Native<std::uint32_t, 4>;
using LdsPointer = __attribute__((address_space(3))) void*;
__attribute__((device)) std::uint8_t BufferLoad1(BufferResource, int lane_offset, int offset,
                                                 int policy) __asm("llvm.amdgcn.raw.buffer.load.i8");
__attribute__((device)) std::uint16_t BufferLoad2(BufferResource, int lane_offset, int offset,
                                                  int policy) __asm("llvm.amdgcn.raw.buffer.load.i16");
__attribute__((device)) std::uint32_t BufferLoad4(BufferResource, int lane_offset, int offset,
                                                  int policy) __asm("llvm.amdgcn.raw.buffer.load.i32");
__attribute__((device)) Native<std::uint32_t, 2> BufferLoad8(BufferResource, int lane_offset, int offset,
                                                             int policy) __asm("llvm.amdgcn.raw.buffer.load.v2i32");
__attribute__((device)) Native<std::uint32_t, 4> BufferLoad16(BufferResource, int lane_offset, int offset,
                                                              int policy) __asm("llvm.amdgcn.raw.buffer.load.v4i32");
__attribute__((device)) void BufferLoadLds(BufferResource, LdsPointer, int bytes, int lane_offset, int offset,
                                           int immediate, int policy) __asm("llvm.amdgcn.raw.buffer.load.lds");

// Only `lane_offset` differs between lanes. A load that is not `live` gives zeros and touches no memory. It is still
// issued, because waits count loads, and one under a branch would make them wait for all.
template <class Chip>
struct AmdBuffers {
  template <class Value>
  QUILT_DEVICE static Value LoadBuffer(const std::byte* base, int lane_offset, int offset, bool live) {
    offset = Scalar(offset);
    if constexpr (sizeof(Value) == 1) {
      return std::bit_cast<Value>(BufferLoad1(Resource(base, live), lane_offset, offset, 0));
    } else if constexpr (sizeof(Value) == 2) {
      return std::bit_cast<Value>(BufferLoad2(Resource(base, live), lane_offset, offset, 0));
    } else if constexpr (sizeof(Value) == 4) {
      return std::bit_cast<Value>(BufferLoad4(Resource(base, live), lane_offset, offset, 0));
    } else if constexpr (sizeof(Value) == 8) {
      return std::bit_cast<Value>(BufferLoad8(Resource(base, live), lane_offset, offset, 0));
    } else {
      return std::bit_cast<Value>(BufferLoad16(Resource(base, live), lane_offset, offset, 0));
    }
  }

  // Starts to copy a chunk for each lane to to[lane]. Only AwaitCopies makes sure that it has landed. Both addresses
  // are moved on by `skip` KiB, a constant below kCopySkips; that is free, while a new `to` costs an instruction.
  template <int kSkip = 0>
  QUILT_DEVICE static void CopyToLds(const std::byte* base, int lane_offset, int offset, bool live, Chunk* to,
                                     int skip) {
    if constexpr (kSkip + 1 < kCopySkips) {
      if (skip != kSkip) return CopyToLds<kSkip + 1>(base, lane_offset, offset, live, to, skip);
    }
    BufferLoadLds(Resource(base, live), (LdsPointer)to, kChunkBytes, lane_offset, Scalar(offset), kSkip * 1024, 0);
  }
  QUILT_DEVICE static void AwaitCopies() {
    constexpr int kNoLoadsLeft = 0x0F70;
    __builtin_amdgcn_s_waitcnt(kNoLoadsLeft);
  }

 private:
  // These compilers may compute a uniform value in a vector register, and then loop over the lanes at each load.
  QUILT_DEVICE static std::uint32_t Scalar(std::uint32_t value) {
    return __clang_major__ < 20 ? __builtin_amdgcn_readfirstlane(value) : value;
  }

  QUILT_DEVICE static BufferResource Resource(const std::byte* base, bool live) {
    constexpr std::uint32_t kRawWords = Chip::kFamily == Family::kCdna ? 0x00020000 : 0x31004000;
    const auto address = reinterpret_cast<std::uintptr_t>(base);
    const auto pair = [](std::uint64_t low, std::uint64_t high) QUILT_LAMBDA { return low | high << 32; };
    // If it is put together word by word, the compiler copies a whole resource at each step to change its size.
    return std::bit_cast<BufferResource>(Native<std::uint64_t, 2>{pair(Scalar(address), Scalar(address >> 32 & 0xFFFF)),
                                                                  pair(Scalar(live ? kBufferBytes : 0), kRawWords)});
  }
};

}  // namespace quilt::detail

#endif
