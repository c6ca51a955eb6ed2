// These are AMD's lanes, barriers and memory. They use only compiler builtins, so no ROCm device library is needed.
#pragma once

#if defined(__HIP__)

#include "quilt/target/amdgpu/arithmetic.hpp"

#if __clang_major__ >= 19
#define QUILT_LDS_SCOPE "workgroup", "local"
#else
#define QUILT_LDS_SCOPE "workgroup"
#endif

namespace quilt::detail {

// This is gfx12's s_wait_dscnt, for which clang has no builtin.
__attribute__((device)) void WaitForDscnt(std::int16_t left) __asm("llvm.amdgcn.s.wait.dscnt");

template <class Chip>
struct AmdDevice : AmdArithmetic, AmdMatrixUnit {
  static constexpr int kLanes = Chip::kWaveSize;

  QUILT_DEVICE static int ThreadId() { return static_cast<int>(__builtin_amdgcn_workitem_id_x()); }
  QUILT_DEVICE static int LaneId() { return ThreadId() % kLanes; }
  QUILT_DEVICE static int WaveId() { return Uniform(ThreadId() / kLanes); }
  QUILT_DEVICE static int WorkgroupId() { return static_cast<int>(__builtin_amdgcn_workgroup_id_x()); }
  QUILT_DEVICE static int WorkgroupSize() { return static_cast<int>(__builtin_amdgcn_workgroup_size_x()); }
  QUILT_DEVICE static int WorkgroupCount() {
    return static_cast<int>(__builtin_amdgcn_grid_size_x() / __builtin_amdgcn_workgroup_size_x());
  }

  QUILT_DEVICE static int Uniform(int value) { return __builtin_amdgcn_readfirstlane(value); }
  QUILT_DEVICE static int Shuffle(int value, int lane) { return __builtin_amdgcn_ds_bpermute(lane * 4, value); }
  QUILT_DEVICE static int CountLanes(bool vote) { return __builtin_popcountll(Ballot(vote)); }
  // Returns the value, and keeps the compiler from recomputing it in a loop or hoisting it out of one.
  QUILT_DEVICE static int Opaque(int value) {
    asm volatile("" : "+v"(value));
    return value;
  }
  template <class Value>
  QUILT_DEVICE static Value* Opaque(Value* value) {
    return value;
  }

  template <class Value>
  QUILT_DEVICE static Value Apart(Value value) {
    asm("" : "+v"(value));
    return value;
  }
  QUILT_DEVICE static Vector<float, 2> Apart(Vector<float, 2> pair) {
    const Native<float, 2> packed = Apart(Native<float, 2>{pair[0], pair[1]});
    return {{packed[0], packed[1]}};
  }

  QUILT_DEVICE static void AwaitLds() {
    constexpr int kNoLdsLeft = 0xC07F;
    if constexpr (Chip::kFamily == Family::kCdna) __builtin_amdgcn_s_waitcnt(kNoLdsLeft);
  }
  // It orders only LDS, so that loads from global memory stay in flight across it.
  QUILT_DEVICE static void SyncWorkgroup() {
    // Before version 20, clang loses the order of a barrier and an access once a ScheduleNext has come between them.
    constexpr bool kNeedsFences = __clang_major__ < 20;
    if constexpr (kNeedsFences) ScheduleFence();
    if constexpr (Chip::kFamily == Family::kCdna) {  // A fence would also wait for copies to LDS.
      __builtin_amdgcn_fence(__ATOMIC_RELEASE, "singlethread");
      AwaitLds();
      __builtin_amdgcn_s_barrier();
      __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "singlethread");
    } else {
      __builtin_amdgcn_fence(__ATOMIC_RELEASE, QUILT_LDS_SCOPE);
#if defined(__GFX12__)  // The fence alone may leave accesses in flight (llvm/llvm-project#220357).
      WaitForDscnt(0);
#else
      __builtin_amdgcn_s_waitcnt(0xFC07);  // gfx11's lgkmcnt(0)
#endif
      __builtin_amdgcn_s_barrier();
      __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, QUILT_LDS_SCOPE);
    }
    if constexpr (kNeedsFences) ScheduleFence();
  }
  // Waves may come to this barrier from different places in the code.
  QUILT_DEVICE static void SyncStaggered() { SyncWorkgroup(); }
  QUILT_DEVICE static void FenceArrival() { __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "agent"); }
  QUILT_DEVICE static void Trap() { __builtin_trap(); }

  template <class Storage>
  QUILT_DEVICE static Storage& Lds() {
    __attribute__((shared)) Storage storage;
    return storage;
  }
  // Without the alias scope that `restrict` gives it, an access would wait for all direct copies, to whichever buffer.
  template <class Value>
  QUILT_DEVICE static Value LoadLds(const Value* __restrict__ from) {
    const Raw<Value> raw = *reinterpret_cast<const Raw<Value>*>(from);
    return std::bit_cast<Value>(raw);
  }
  template <class Value>
  QUILT_DEVICE static void StoreLds(Value* __restrict__ to, const Value& value) {
    *reinterpret_cast<Raw<Value>*>(to) = std::bit_cast<Raw<Value>>(value);
  }

  // Each 16 lanes point, in order, at a matrix of 16 columns of kSize bytes, and each lane gets one column.
  template <int kSize>
  QUILT_DEVICE static Packed<8> LoadTransposed(const Packed<8>* __restrict__ from) {
    using Element = std::conditional_t<kSize == 1, int, std::int16_t>;
    auto* const words =
        InSpace<kLds>(reinterpret_cast<Native<Element, 8 / sizeof(Element)>*>(const_cast<Packed<8>*>(from)));
    if constexpr (kSize == 1) {
      return std::bit_cast<Packed<8>>(__builtin_amdgcn_ds_read_tr8_b64_v2i32(words));
    } else {
      return std::bit_cast<Packed<8>>(__builtin_amdgcn_ds_read_tr16_b64_v4i16(words));
    }
  }

  // Global accesses need no alignment here.
  template <class Value>
  QUILT_DEVICE static Value LoadGlobal(const Value* from) {
    return std::bit_cast<Value>(InSpace<kGlobal>(reinterpret_cast<const Unaligned<Value>*>(from))->raw);
  }
  template <class Value>
  QUILT_DEVICE static void StoreGlobal(Value* to, const Value& value) {
    InSpace<kGlobal>(reinterpret_cast<Unaligned<Value>*>(to))->raw = std::bit_cast<Raw<Value>>(value);
  }
  // Loads through the constant address space, which puts a wave-uniform record in scalar registers.
  template <class Record>
  QUILT_DEVICE static Record LoadConstant(const Record* from) {
    Record record;
    __builtin_memcpy(&record, InSpace<kConstant>(from), sizeof(Record));
    return record;
  }

  QUILT_DEVICE static int FetchAndIncrement(int* counter) {
    return __hip_atomic_fetch_add(InSpace<kGlobal>(counter), 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
  }

  QUILT_DEVICE static int FetchAndAddLds(int* counter, int amount) {
    return __hip_atomic_fetch_add(counter, amount, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP);
  }
  // This increment also hands what the workgroup wrote to the others.
  QUILT_DEVICE static int CountArrival(int* counter) {
    return __hip_atomic_fetch_add(InSpace<kGlobal>(counter), 1, __ATOMIC_ACQ_REL, __HIP_MEMORY_SCOPE_AGENT);
  }
  template <class Element>
  QUILT_DEVICE static void AtomicAdd(Element* to, Element value) {
    if constexpr (sizeof(Element) == 4) {
      __hip_atomic_fetch_add(InSpace<kGlobal>(to), value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
    } else {  // There are no 16-bit atomics, so the word around the element is exchanged.
      const int odd = static_cast<int>(reinterpret_cast<std::uintptr_t>(to) / 2 % 2);
      auto* const word = InSpace<kGlobal>(reinterpret_cast<std::uint32_t*>(to - odd));
      std::uint32_t seen = __hip_atomic_load(word, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
      std::uint32_t wanted = 0;
      do {
        const auto old = std::bit_cast<Element>(static_cast<std::uint16_t>(seen >> 16 * odd));
        const std::uint32_t sum = Narrow<Element>(static_cast<float>(old) + static_cast<float>(value), 0);
        wanted = (seen & 0xFFFF0000U >> 16 * odd) | sum << 16 * odd;
      } while (!__hip_atomic_compare_exchange_weak(word, &seen, wanted, __ATOMIC_RELAXED, __ATOMIC_RELAXED,
                                                   __HIP_MEMORY_SCOPE_AGENT));
    }
  }

  template <InstructionKind kKind, int kCount>
  QUILT_DEVICE static void ScheduleNext() {
#if __has_builtin(__builtin_amdgcn_sched_group_barrier)  // since clang 16
    constexpr Array<int, 4> kMasks = {0x8, 0x20, 0x100, 0x200};
    constexpr int kMask = kMasks[static_cast<int>(kKind)];
    __builtin_amdgcn_sched_group_barrier(kMask, kCount, 0);
#endif
  }
  QUILT_DEVICE static void ScheduleFence() { __builtin_amdgcn_sched_barrier(0); }
  QUILT_DEVICE static void KeepArithmeticInOrder() {
#if __clang_major__ >= 16  // a mask crashes clang 15
    constexpr int kScalarAndMemory = 0x3F4;
    __builtin_amdgcn_sched_barrier(kScalarAndMemory);
#endif
  }
  template <int kPriority>
  QUILT_DEVICE static void SetPriority() {
    ScheduleFence();
    __builtin_amdgcn_s_setprio(kPriority);
    ScheduleFence();
  }

 private:
  static constexpr int kGlobal = 1;
  static constexpr int kLds = 3;
  static constexpr int kConstant = 4;

  QUILT_DEVICE static std::uint64_t Ballot(bool vote) {
    constexpr int kNotEqual = 33;
    return __builtin_amdgcn_uicmp(vote ? 1 : 0, 0, kNotEqual);
  }

  template <class Value>
  using Raw = RawBits<Value, Native<std::uint32_t, (sizeof(Value) + 3) / 4>>;
  template <class Value>
  struct __attribute__((packed, may_alias)) Unaligned {
    Raw<Value> raw;
  };

  template <int kSpace, class Value>
  QUILT_DEVICE static auto InSpace(Value* pointer) {
    using Placed = __attribute__((address_space(kSpace))) Value;
    return (Placed*)pointer;  // NOLINT(*-casting,*-cstyle-cast): no named cast changes the address space
  }
};

}  // namespace quilt::detail

#endif
