// These simulate the primitives that only sm_90a has.
#pragma once

#include <map>

#include "quilt/target/sim/device.hpp"

namespace quilt::detail::sim {

template <class Traits>
struct HopperDevice : Device<Traits> {
  using Device<Traits>::LaneId;
  using Device<Traits>::ThreadId;

  static bool ElectOne() { return LaneId() == 0; }
  static void SyncWave(Place place = Place::current()) { Here().scheduler.Synchronize(Here().Wave(), 32, place); }
  static void SyncNamed(int barrier, int threads, Place place = Place::current()) {
    Here().scheduler.Synchronize(Here().named_barriers[barrier], threads, place);
  }
  template <int kRegisters>
  static void TakeRegisters() {}
  template <int kRegisters>
  static void YieldRegisters() {}

  [[gnu::noinline]] static Chunk LoadMatrices(const Chunk* row, Place place = Place::current()) {
    const auto rows = HopperDevice::Gather(HopperDevice::LoadLds(row, place), place);
    Chunk words{};
    for (int matrix = 0; matrix < 4; ++matrix) words[matrix] = rows[matrix * 8 + LaneId() / 4][LaneId() % 4];
    return words;
  }
  template <bool kTranspose>
  [[gnu::noinline]] static void StoreMatrices(Chunk* row, const Chunk& words, Place place = Place::current()) {
    using Halves = std::array<std::uint16_t, 8>;
    const auto lanes = HopperDevice::Gather(std::bit_cast<Halves>(words), place);
    Halves line{};
    for (int i = 0; i < 8; ++i) {
      const int held_row = kTranspose ? i : LaneId() % 8;
      const int held_column = kTranspose ? LaneId() % 8 : i;
      line[i] = lanes[held_row * 4 + held_column / 2][LaneId() / 8 * 2 + held_column % 2];
    }
    HopperDevice::StoreLds(row, std::bit_cast<Chunk>(line), place);
  }

  template <class Value>
  [[gnu::noinline]] static void CopyToLds(const Value* from, int bytes, Value* to, Place place = Place::current()) {
    Value value{};
    if (bytes != 0) Here().ReadGlobal(&value, from, bytes, sizeof(Value), place);
    Here().async.StartDirect(Here().Current(), value, to, place);
  }

  static void ReleaseSuccessor() { Here().memory.ReleaseSuccessor(Here().Current()); }
  static void AwaitPredecessor() { Here().Current().SeePredecessor(); }

  static void InitBarrier(LdsBarrier* barrier, int arrivals, Place place = Place::current()) {
    Here().async.Init(Here().Current(), barrier, arrivals, place);
  }
  static void PublishBarriers() {}
  static void Arrive(LdsBarrier* barrier, bool really = true, Place place = Place::current()) {
    if (really) ArriveExpecting(barrier, 0, place);
  }
  static void ArriveAfterCopies(LdsBarrier* barrier, Place place = Place::current()) {
    HopperDevice::AwaitCopies();
    ArriveExpecting(barrier, 0, place);
  }
  [[gnu::noinline]] static void ArriveExpecting(LdsBarrier* barrier, int bytes, Place place = Place::current()) {
    AsyncUnit::Arrive(Here().Current(), Here().async.Find(barrier, place), bytes, place);
  }
  [[gnu::noinline]] static bool HasEnded(LdsBarrier* barrier, int parity, Place place = Place::current()) {
    return Here().async.HasEnded(Here().Current(), Here().async.Find(barrier, place), parity);
  }
  [[gnu::noinline]] static void Await(LdsBarrier* barrier, int parity, Place place = Place::current()) {
    while (!HasEnded(barrier, parity, place)) Here().scheduler.Sleep(Here().async.Find(barrier, place).events, place);
  }

  // Refuses what the driver refuses.
  static Status Encode(const TmaSource& source, TensorMap& map) {
    const auto address = static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(source.data));
    const bool aligned = (address | source.row_stride | source.layer_stride) % kChunkBytes == 0;
    const bool empty = std::min({source.row_bytes, source.rows, source.layers}) < 1;
    const bool huge = (source.row_stride | source.layer_stride) >> 40 != 0 || source.tile_rows > 256;
    if (!aligned || empty || huge) return {StatusCode::kRuntimeError, "a tensor map cannot describe this matrix"};
    std::memcpy(&map, &source, sizeof(source));
    return {};
  }
  static void AcquireMap(const TensorMap* /*map*/) {}
  static void PrefetchMap(const TensorMap* /*map*/) {}
  static void TmaPrefetch(const TensorMap* /*map*/, TmaCorner /*corner*/) {}
  static void Touch(const void* address, Place place = Place::current()) {
    Here().memory.Check(address, 1, 1, "read", place);
  }
  [[gnu::noinline]] static void TmaLoad(const TensorMap* map, TmaCorner corner, std::byte* to, LdsBarrier* barrier,
                                        bool /*used_once*/, Place place = Place::current()) {
    Here().async.Start(Here().Current(), Here().async.Find(barrier, place), Decode(map), corner, to, place);
  }
  static void FenceAsyncProxy() {
    Agent& agent = Here().Current();
    agent.fenced = agent.clock[agent.thread]++;
  }
  [[gnu::noinline]] static void TmaStore(const TensorMap* map, TmaCorner corner, const std::byte* from,
                                         Place place = Place::current()) {
    const TmaSource target = Decode(map);
    Here().async.StartStore(Here().Current(), target, corner, from, place);
    Here().lds.ForEachWrite(
        MatrixAddress(from) * kChunkBytes, target.tile_rows * kSwizzleBytes,
        [&](int thread, std::uint32_t time, const Place& written) {
          if (time <= Here().scheduler.Get(thread).fenced) return;
          throw Fault(Concat("LDS race: the copy at ", Describe(place), " reads what was written at ",
                             Describe(written), ", with no fence between"));
        });
  }
  static void TmaAdd(const TensorMap* map, TmaCorner corner, const std::byte* from, Place place = Place::current()) {
    TmaStore(map, corner, from, place);  // the map says that it adds
  }
  static void AwaitStores() { Here().async.AwaitStores(Here().Current()); }

  static int MatrixAddress(const void* lds) {
    return static_cast<int>(static_cast<const std::byte*>(lds) - Here().lds.At(0)) / kChunkBytes;
  }
  // The operands are read both now and at the wait, and the accumulator is poison in between.
  template <DataType kType, int kBytes, bool kAdd, bool kFirstInPanels, bool kSecondInPanels, class Acc>
  static void StartMultiply(int first, int second, Acc& acc, Place place = Place::current()) {
    PendingMultiply& pending = Here().multiplies[ThreadId()][&acc];
    pending = {kType,
               kBytes,
               first * kChunkBytes + ThreadId() / 32 % 4 * 16 * (kFirstInPanels ? 2 : kSwizzleBytes),
               second * kChunkBytes,
               kFirstInPanels,
               kSecondInPanels};
    pending.acc.resize(sizeof(Acc) / 4);
    if (kAdd) std::memcpy(pending.acc.data(), &acc, sizeof(Acc));
    std::fill_n(reinterpret_cast<std::byte*>(&acc), sizeof(acc), kPoison);
    ReadOperands(pending, place);
  }
  template <DataType kType, bool kAdd, std::size_t kCount, class Acc>
  static void StartMultiply(const Array<Chunk, kCount>& first, int second, Acc& acc, Place place = Place::current()) {
    if (Here().multiplies[ThreadId()].contains(&acc)) AwaitMultiply(acc, place);
    StartMultiply<kType, 32 * kCount, kAdd, false, false>(kInRegisters, second, acc, place);
    Here().multiplies[ThreadId()][&acc].registers.assign(first.begin(), first.end());
  }
  template <class Acc>
  static void AwaitMultiply(Acc& acc, Place place = Place::current()) {
    PendingMultiply& pending = Here().multiplies[ThreadId()].at(&acc);
    Finish(pending, place);
    std::memcpy(&acc, pending.acc.data(), sizeof(Acc));
    Here().multiplies[ThreadId()].erase(&acc);
  }
  template <class Acc>
  static void Pin(Acc& /*acc*/) {}

 private:
  static constexpr int kInRegisters = -(1 << 20);  // an address that stays negative

  static TmaSource Decode(const TensorMap* map) {
    TmaSource source{};
    std::memcpy(static_cast<void*>(&source), map, sizeof(source));
    return source;
  }

  static int Fragments(const PendingMultiply& pending) { return static_cast<int>(pending.acc.size()) / 8; }

  [[gnu::noinline]] static void ReadOperands(const PendingMultiply& pending, const Place& place) {
    if (LaneId() != 0) return;
    sim::Lds& lds = Here().lds;
    for (const auto& [offset, rows, in_panels] :
         {std::tuple(pending.first, 16, pending.first_in_panels),
          std::tuple(pending.second, 16 * Fragments(pending), pending.second_in_panels)}) {
      const int bytes = (in_panels ? pending.bytes / 2 : rows) * kSwizzleBytes;
      for (int panel = 0; offset >= 0 && panel < (in_panels ? CeilDiv(rows, 64) : 1); ++panel) {
        const int start = lds.OffsetOf(lds.At(offset - offset % kSwizzleBytes + panel * kPanelBytes), bytes,
                                       8 * kSwizzleBytes, place);
        lds.Read(Here().Current(), start, bytes, place);
      }
    }
  }

  static const MatrixInstruction& InstructionFor(DataType type) {
    static thread_local std::map<DataType, MatrixInstruction> known;
    return known.try_emplace(type, "ptx", type).first->second;
  }

  [[gnu::noinline]] static void Finish(PendingMultiply& pending, const Place& place) {
    ReadOperands(pending, place);
    MatrixRegisters registers{pending.registers.data(), nullptr, pending.acc.data()};
    Here().scheduler.Meet(Here().Wave(), 32, place, &registers, [&](const std::vector<void*>& lanes) {
      const MatrixInstruction& instruction = InstructionFor(pending.type);
      const int size = SizeOf(pending.type);
      const int depth = pending.bytes / size;
      const auto element = [&](int start, bool in_panels, int row, int k) {
        const int offset =
            in_panels ? row / 64 * kPanelBytes + k * kSwizzleBytes + row % 64 * size : row * kSwizzleBytes + k * size;
        return instruction.Decode(Here().lds.At(Swizzled(start + offset)));
      };
      MatrixInstruction::Operand first;
      MatrixInstruction::Operand second;
      if (pending.first < 0) instruction.ReadFirst(lanes, depth, first);
      for (int row = 0; row < 16 && pending.first >= 0; ++row) {
        for (int k = 0; k < depth; ++k)
          first[row * depth + k] = element(pending.first, pending.first_in_panels, row, k);
      }
      for (int fragment = 0; fragment < Fragments(pending); ++fragment) {
        for (int i = 0; i < 16 * depth; ++i)
          second[i] = element(pending.second, pending.second_in_panels, fragment * 16 + i % 16, i / 16);
        instruction.Accumulate(first, second, depth, lanes, fragment * 8 * 4);
      }
    });
    SyncWave(place);
  }
};

}  // namespace quilt::detail::sim
