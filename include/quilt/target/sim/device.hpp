// The device primitives that every target has, on the simulator. Each takes the caller's place, for reports.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <string>
#include <vector>

#include "quilt/core/numbers.hpp"
#include "quilt/core/vector.hpp"
#include "quilt/target/sim/fault.hpp"
#include "quilt/target/sim/matrix.hpp"
#include "quilt/target/sim/workgroup.hpp"
#include "quilt/target/target.hpp"

namespace quilt::detail::sim {

inline Workgroup& Here() { return *Workgroup::running; }

template <class Traits>
struct Device {
  static int ThreadId() { return Here().Current().thread; }
  static int LaneId() { return ThreadId() % Traits::kWaveSize; }
  // On a GPU this is a shuffle, which hangs unless the whole wave comes.
  static int WaveId(Place place = Place::current()) { return Uniform(ThreadId() / Traits::kWaveSize, place); }
  static int WorkgroupId() { return Here().id; }
  static int WorkgroupCount() { return Here().grid.workgroups; }

  [[gnu::noinline]] static int Uniform(int value, Place place = Place::current()) {
    if (std::ranges::count(Gather(value, place), value) == Traits::kWaveSize) return value;
    throw Fault("a value differs between lanes at " + Describe(place));
  }
  static int Shuffle(int value, int lane, Place place = Place::current()) {
    return Gather(value, place)[lane & (Traits::kWaveSize - 1)];
  }
  static int CountLanes(bool vote, Place place = Place::current()) {
    return static_cast<int>(std::ranges::count(Gather(vote, place), true));
  }

  static int CountEarlierLanes(bool vote, Place place = Place::current()) {
    const auto votes = Gather(vote, place);
    return static_cast<int>(std::count(votes.begin(), votes.begin() + LaneId(), true));
  }
  template <class Value>
  static Value Opaque(Value value) {
    return value;
  }

  static void SyncWorkgroup(Place place = Place::current()) { Here().SyncAll(place); }
  static void SyncStaggered(Place place = Place::current()) { Here().SyncStaggered(place); }
  static void FenceTeam() {}
  static void ReleaseSuccessor() {}
  static void AwaitPredecessor() {}
  static void Trap(Place place = Place::current()) { throw Fault("trap at " + Describe(place)); }

  template <class Storage>
  static Storage& Lds(Place place = Place::current()) {
    static char tag = 0;
    return *reinterpret_cast<Storage*>(Here().lds.Variable(&tag, sizeof(Storage), place));
  }
  template <class Value>
  static Value LoadLds(const Value* from, Place place = Place::current()) {
    Value value;
    Here().ReadLds(&value, from, sizeof(Value), place);
    return value;
  }
  template <class Value>
  static void StoreLds(Value* to, const Value& value, Place place = Place::current()) {
    Here().WriteLds(to, &value, sizeof(Value), place);
  }

  template <class Value>
  static Value LoadGlobal(const Value* from, Place place = Place::current()) {
    Value value;
    Here().ReadGlobal(&value, from, sizeof(Value), kAlignment<Value>, place);
    return value;
  }
  template <class Value>
  static void StoreGlobal(Value* to, const Value& value, Place place = Place::current()) {
    Here().WriteGlobal(to, &value, sizeof(Value), kAlignment<Value>, place);
  }
  static void AwaitCopies() { Here().async.AwaitDirect(Here().Current()); }
  // The scalar cache serves these, so they are not counted.
  template <class Record>
  static Record LoadConstant(const Record* from, Place place = Place::current()) {
    Here().memory.Check(from, sizeof(Record), alignof(Record), "read", place);
    return *from;
  }

  static int FetchAndIncrement(int* counter, Place place = Place::current()) {
    const int before = LoadGlobal(counter, place);
    StoreGlobal(counter, before + 1, place);
    return before;
  }
  static int CountArrival(int* counter, Place place = Place::current()) { return FetchAndIncrement(counter, place); }
  template <class Element>
  static void AtomicAdd(Element* to, Element value, Place place = Place::current()) {
    using Sum = SumOf<kDataTypeOf<Element>>;
    StoreGlobal(to, static_cast<Element>(static_cast<Sum>(LoadGlobal(to, place)) + static_cast<Sum>(value)), place);
  }

  template <class Half>
  [[gnu::noinline]] static std::uint32_t Narrow(float low, float high) {
    return std::bit_cast<std::uint32_t>(std::array{Half(low), Half(high)});
  }
  template <class Byte>
  [[gnu::noinline]] static std::uint32_t NarrowToBytes(float low, float high) {
    return std::bit_cast<std::uint16_t>(std::array{Byte(low), Byte(high)});
  }
  static float MultiplyAdd(float a, float b, float c) { return a * b + c; }
  static float Exp2(float value) { return std::exp2(value); }
  static float Reciprocal(float value) { return 1 / value; }
  static float LargerSize(float a, float b) { return std::fmax(std::abs(a), std::abs(b)); }
  template <int kFactor>
  [[gnu::noinline]] static std::uint32_t MultiplyHalves(std::uint32_t pair) {
    const auto [low, high] = std::bit_cast<std::array<Fp16, 2>>(pair);
    return Narrow<Fp16>(static_cast<float>(low) * kFactor, static_cast<float>(high) * kFactor);
  }
  template <class Half>
  [[gnu::noinline]] static std::uint32_t MultiplyAddHalves(std::uint32_t pair, std::uint32_t factors,
                                                           std::uint32_t addends) {
    const auto result = [&](int i) {
      const auto half = [i](std::uint32_t halves) {
        return static_cast<float>(std::bit_cast<std::array<Half, 2>>(halves)[i]);
      };
      return half(pair) * half(factors) + half(addends);
    };
    return Narrow<Half>(result(0), result(1));
  }
  static float Widen(Fp16 value) { return static_cast<float>(value); }
  template <std::uint32_t kMask>
  static std::uint32_t MaskInto(std::uint32_t bits, std::uint32_t others) {
    return (bits & kMask) | others;
  }
  template <int k0, int k1, int k2, int k3>
  static std::uint32_t PermuteBytes(std::uint32_t low, std::uint32_t high) {
    const auto bytes = std::bit_cast<std::array<std::uint8_t, 8>>(std::array{low, high});
    return std::bit_cast<std::uint32_t>(std::array{bytes[k0], bytes[k1], bytes[k2], bytes[k3]});
  }
  [[gnu::noinline]] static std::uint32_t PickBytes(std::uint32_t low, std::uint32_t high, std::uint32_t picks,
                                                   Place place = Place::current()) {
    if ((picks & 0x8888) != 0) throw Fault("a byte beyond the eight is picked at " + Describe(place));
    const auto bytes = std::bit_cast<std::array<std::uint8_t, 8>>(std::array{low, high});
    return std::bit_cast<std::uint32_t>(
        std::array{bytes[picks & 7], bytes[picks >> 4 & 7], bytes[picks >> 8 & 7], bytes[picks >> 12 & 7]});
  }

  [[gnu::noinline]] static std::uint32_t PickOrZero(std::uint32_t low, std::uint32_t high, std::uint32_t picks,
                                                    Place place = Place::current()) {
    if (((low | high) & 0x80808080) != 0) throw Fault("a byte from 128 up may be picked at " + Describe(place));
    return PickBytes(PickBytes(low, high, picks & 0x7777), 0, (picks >> 1 & 0x4444) | 0x3210);
  }

  template <class Atom, class Operand, class Sums>
  [[gnu::noinline]] static void Multiply(Atom /*atom*/, const Operand& first, const Operand& second, Sums& sums,
                                         Place place = Place::current()) {
    static const MatrixInstruction kInstruction(Atom::kFamily, Atom::kType);
    Execute(kInstruction, {&first, &second, &sums}, place);
  }
  template <class Atom, class Sums>
  [[gnu::noinline]] static void MultiplySparse(Atom /*atom*/, const Packed<8>& kept, std::uint32_t positions,
                                               const Chunk& second, Sums& sums, Place place = Place::current()) {
    static const MatrixInstruction kInstruction(std::string(Atom::kFamily) + " sparse", Atom::kType);
    Execute(kInstruction, {&kept, &second, &sums, positions}, place);
  }

  template <InstructionKind kKind, int kCount>
  static void ScheduleNext() {}
  template <class Value>
  static Value Apart(Value value) {
    return value;
  }
  static void ScheduleFence() {}
  static void KeepArithmeticInOrder() {}
  static void AwaitLds() {}
  template <int kPriority>
  static void SetPriority() {}

 protected:
  template <class Value>
  static std::array<Value, Traits::kWaveSize> Gather(const Value& value, const Place& place) {
    std::array<Value, Traits::kWaveSize> all;
    Here().Gather(&value, sizeof(Value), all.data(), place);
    return all;
  }

 private:
  template <class Value>
  static constexpr int kAlignment = Traits::kUnalignedAccess ? 1 : sizeof(Value);

  static void Execute(const MatrixInstruction& instruction, MatrixRegisters registers, const Place& place) {
    Here().scheduler.Meet(Here().Wave(), Traits::kWaveSize, place, &registers,
                          [&](const std::vector<void*>& lanes) { instruction.Execute(lanes); });
  }
};

}  // namespace quilt::detail::sim
