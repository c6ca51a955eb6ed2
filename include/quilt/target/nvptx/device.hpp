// These are NVIDIA's lanes, barriers and memory.
#pragma once

#if defined(__CUDACC__)

#include "quilt/target/nvptx/arithmetic.hpp"

namespace quilt::detail {

QUILT_DEVICE std::uint32_t LdsAddress(const void* pointer) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(pointer));
}

struct PtxDevice : PtxArithmetic {
  QUILT_DEVICE static int ThreadId() { return static_cast<int>(threadIdx.x); }
  QUILT_DEVICE static int LaneId() { return static_cast<int>(threadIdx.x % 32); }
  QUILT_DEVICE static int WaveId() { return Uniform(static_cast<int>(threadIdx.x / 32)); }
  QUILT_DEVICE static int WorkgroupId() { return static_cast<int>(blockIdx.x); }
  QUILT_DEVICE static int WorkgroupSize() { return static_cast<int>(blockDim.x); }
  QUILT_DEVICE static int WorkgroupCount() { return static_cast<int>(gridDim.x); }

  // The shuffle lets ptxas keep the value in a uniform register, and stops it from recomputing it in loops.
  QUILT_DEVICE static int Uniform(int value) { return Shuffle(value, 0); }
  QUILT_DEVICE static int Shuffle(int value, int lane) { return __shfl_sync(~0U, value, lane); }
  QUILT_DEVICE static int CountLanes(bool vote) { return __popc(__ballot_sync(~0U, vote)); }

  // Returns the value, and keeps the compiler from recomputing it in a loop or merging it into later arithmetic. ptxas
  // sees through empty assembly, but not through a shuffle; so the whole wave must call this.
  QUILT_DEVICE static int Opaque(int value) { return __shfl_xor_sync(~0U, value, 0); }
  template <class Value>
  QUILT_DEVICE static Value* Opaque(Value* value) {
    asm volatile("" : "+l"(value));
    return value;
  }

  QUILT_DEVICE static void SyncWorkgroup() { __syncthreads(); }
  QUILT_DEVICE static void SyncStaggered() { asm volatile("barrier.sync 0;" ::: "memory"); }
  QUILT_DEVICE static void SyncWave() { __syncwarp(); }
  QUILT_DEVICE static void ReleaseSuccessor() { asm volatile("griddepcontrol.launch_dependents;"); }
  QUILT_DEVICE static void AwaitPredecessor() { asm volatile("griddepcontrol.wait;" ::: "memory"); }
  QUILT_DEVICE static void Touch(const void* address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }
  QUILT_DEVICE static void Trap() { __trap(); }

  // sm_90a, unlike sm_90, allows static allocations of more than 48 KiB.
  template <class Storage>
  QUILT_DEVICE static Storage& Lds() {
    __shared__ Storage storage;
    return storage;
  }
  template <class Value>
  QUILT_DEVICE static Value LoadLds(const Value* from) {
    return std::bit_cast<Value>(*reinterpret_cast<const Raw<Value>*>(from));
  }
  template <class Value>
  QUILT_DEVICE static void StoreLds(Value* to, const Value& value) {
    *reinterpret_cast<Raw<Value>*>(to) = std::bit_cast<Raw<Value>>(value);
  }
  QUILT_DEVICE static Chunk LoadMatrices(const Chunk* row) {
    Chunk words;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(LdsAddress(row))
                 : "memory");
    return words;
  }
  template <bool kTranspose>
  QUILT_DEVICE static void StoreMatrices(Chunk* row, const Chunk& words) {
#define QUILT_STMATRIX(how)                                                                                      \
  asm volatile("stmatrix.sync.aligned.m8n8.x4" how ".shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(LdsAddress(row)), \
               "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3])                                        \
               : "memory")
    if constexpr (kTranspose) {
      QUILT_STMATRIX(".trans");
    } else {
      QUILT_STMATRIX("");
    }
#undef QUILT_STMATRIX
  }

  template <class Value>
  QUILT_DEVICE static Value LoadGlobal(const Value* from) {
    if constexpr (sizeof(Value) == kChunkBytes) {  // Part of a stream: the next steps will want its neighbours.
      Chunk words;
      asm volatile("ld.global.L1::no_allocate.L2::256B.v4.u32 {%0, %1, %2, %3}, [%4];"
                   : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                   : "l"(from));
      return std::bit_cast<Value>(words);
    } else {
      return std::bit_cast<Value>(*InGlobal(reinterpret_cast<const Raw<Value>*>(from)));
    }
  }
  template <class Value>
  QUILT_DEVICE static void StoreGlobal(Value* to, const Value& value) {
    __stcs(reinterpret_cast<Raw<Value>*>(to), std::bit_cast<Raw<Value>>(value));
  }
  // Starts to copy a value's first `bytes`, with zeros after them. Only AwaitCopies makes sure that it has landed.
  template <class Value>
  QUILT_DEVICE static void CopyToLds(const Value* from, int bytes, Value* to) {
    if constexpr (sizeof(Value) == kChunkBytes) {
      asm volatile("cp.async.cg.shared.global.L2::256B [%0], [%1], 16, %2;" ::"r"(LdsAddress(to)), "l"(from), "r"(bytes)
                   : "memory");
    } else {
      asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(LdsAddress(to)), "l"(from), "n"(sizeof(Value)),
                   "r"(bytes)
                   : "memory");
    }
  }
  QUILT_DEVICE static void AwaitCopies() { asm volatile("cp.async.wait_all;" ::: "memory"); }
  template <class Record>
  QUILT_DEVICE static Record LoadConstant(const Record* from) {
    return *InGlobal(from);
  }

  QUILT_DEVICE static int FetchAndIncrement(int* counter) { return atomicAdd(InGlobal(counter), 1); }
  QUILT_DEVICE static int FetchAndAddLds(int* counter, int amount) { return atomicAdd(counter, amount); }
  QUILT_DEVICE static int CountArrival(int* counter) {
    int before = 0;
    asm volatile("atom.acq_rel.gpu.global.add.s32 %0, [%1], 1;" : "=r"(before) : "l"(counter) : "memory");
    return before;
  }
  template <class Element>
  QUILT_DEVICE static void AtomicAdd(Element* to, Element value) {
    if constexpr (std::is_same_v<Element, Fp16>) {
      asm volatile("red.add.noftz.f16 [%0], %1;" ::"l"(to), "h"(value.bits) : "memory");
    } else if constexpr (std::is_same_v<Element, Bf16>) {
      asm volatile("red.add.noftz.bf16 [%0], %1;" ::"l"(to), "h"(value.bits) : "memory");
    } else {
      atomicAdd(InGlobal(to), value);
    }
  }

 private:
  template <class Value>
  using Raw = RawBits<Value, std::conditional_t<sizeof(Value) == 4, std::uint32_t,
                                                std::conditional_t<sizeof(Value) == 8, uint2, uint4>>>;

  template <class Value>
  QUILT_DEVICE static Value* InGlobal(Value* pointer) {
    __builtin_assume(__isGlobal(pointer));
    return pointer;
  }
};

}  // namespace quilt::detail

#endif
