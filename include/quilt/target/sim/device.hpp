// These simulate the primitives that every target has. Each takes the caller's place, for reports.
#pragma once

#include <numeric>

#include "quilt/target/sim/arithmetic.hpp"
#include "quilt/target/sim/matrix.hpp"
#include "quilt/target/sim/workgroup.hpp"

namespace quilt::detail::sim {

inline Workgroup& Here() { return *Workgroup::running; }

template <class Traits>
struct Device : Arithmetic {
  static int ThreadId() { return Here().Current().thread; }
  static int LaneId() { return ThreadId() % Traits::kWaveSize; }
  // On a GPU this is a shuffle, which hangs unless the whole wave comes.
  static int WaveId(Place place = Place::current()) { return Uniform(ThreadId() / Traits::kWaveSize, place); }
  static int WorkgroupId() { return Here().id; }
  static int WorkgroupSize() { return Here().grid.threads; }
  static int WorkgroupCount() { return Here().grid.workgroups; }

  [[gnu::noinline]] static int Uniform(int value, Place place = Place::current()) {
    if (Count(value, value, place) == Traits::kWaveSize) return value;
    throw Fault("a value differs between lanes at " + Describe(place));
  }
  static int Shuffle(int value, int lane, Place place = Place::current()) {
    return Gather(value, place)[lane & (Traits::kWaveSize - 1)];
  }
  static int CountLanes(bool vote, Place place = Place::current()) { return Count(vote, true, place); }

  template <class Value>
  static Value Opaque(Value value) {
    return value;
  }

  static void SyncWorkgroup(Place place = Place::current()) { Here().SyncAll(place); }
  static void SyncStaggered(Place place = Place::current()) { Here().SyncStaggered(place); }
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
  static int FetchAndAddLds(int* counter, int amount, Place place = Place::current()) {
    return Here().AddLds(counter, amount, place);
  }
  static int CountArrival(int* counter, Place place = Place::current()) { return FetchAndIncrement(counter, place); }
  template <class Element>
  static void AtomicAdd(Element* to, Element value, Place place = Place::current()) {
    using Sum = AccumulatorOf<kDataTypeOf<Element>>;
    StoreGlobal(to, static_cast<Element>(static_cast<Sum>(LoadGlobal(to, place)) + static_cast<Sum>(value)), place);
  }

  template <class Atom, class Operand, class Acc>
  [[gnu::noinline]] static void Multiply(Atom /*atom*/, const Operand& first, const Operand& second, Acc& acc,
                                         Place place = Place::current()) {
    static const MatrixInstruction kInstruction(Atom::kFamily, Atom::kType);
    Execute(kInstruction, {&first, &second, &acc}, place);
  }
  template <class Atom, class Acc>
  [[gnu::noinline]] static void MultiplySparse(Atom /*atom*/, const Packed<8>& kept, std::uint32_t positions,
                                               const Chunk& second, Acc& acc, Place place = Place::current()) {
    static const MatrixInstruction kInstruction(std::string(Atom::kFamily) + " sparse", Atom::kType);
    Execute(kInstruction, {&kept, &second, &acc, positions}, place);
  }

 protected:
  template <class Value>
  static std::array<Value, Traits::kWaveSize> Gather(const Value& value, const Place& place) {
    std::array<Value, Traits::kWaveSize> all;
    Here().Gather(&value, sizeof(Value), all.data(), place);
    return all;
  }

 private:
  template <class Value>
  static int Count(Value mine, Value wanted, const Place& place) {
    const auto all = Gather(mine, place);
    return static_cast<int>(std::count(all.begin(), all.end(), wanted));
  }
  template <class Value>
  static constexpr int kAlignment = Traits::kUnalignedAccess ? 1 : sizeof(Value);

  static void Execute(const MatrixInstruction& instruction, MatrixRegisters registers, const Place& place) {
    Here().scheduler.Meet(Here().Wave(), Traits::kWaveSize, place, &registers,
                          [&](const std::vector<void*>& lanes) { instruction.Execute(lanes); });
  }
};

}  // namespace quilt::detail::sim
