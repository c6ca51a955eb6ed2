// A simulated Workgroup holds the state behind the device primitives, and RunGrid runs a grid of them.
#pragma once

#include <functional>
#include <map>
#include <numeric>
#include <random>

#include "quilt/target/sim/async.hpp"
#include "quilt/target/sim/profiler.hpp"
#include "quilt/target/sim/scheduler.hpp"

namespace quilt::detail::sim {

struct Grid {
  int workgroups;
  int threads;
  int wave_size;
  int lds_bytes;
  LdsBanks lds_banks;
  bool overlaps;
};

// This is a thread's WGMMA between its start and its wait.
struct PendingMultiply {
  DataType type{};
  int bytes = 0;
  int first = 0;  // offsets in LDS
  int second = 0;
  bool first_in_panels = false;
  bool second_in_panels = false;
  std::vector<std::uint32_t> acc{};
  std::vector<Chunk> registers{};  // the first operand, if it is not in LDS
};

// Kernels call these functions from hundreds of places; inlining them would only lengthen compilation.
struct Workgroup {
  static inline thread_local constinit Workgroup* running = nullptr;

  Workgroup(const Grid& shape, int index, GlobalMemory& global, std::uint32_t seed)
      : grid(shape),
        id(index),
        memory(global),
        lds(shape.lds_bytes),
        async(lds, global),
        profiler(shape.wave_size, shape.lds_banks),
        waves(CeilDiv(shape.threads, shape.wave_size)),
        multiplies(shape.threads),
        scheduler(shape.threads, shape.wave_size, seed) {}

  Thread& Current() { return scheduler.Current(); }
  Meeting& Wave() { return waves[Current().thread / grid.wave_size]; }

  [[gnu::noinline]] void SyncAll(const Place& place) {
    if (everyone.arrived == grid.threads - 1) profiler.Settle();
    scheduler.Synchronize(everyone, grid.threads, place);
  }

  // Only the lanes of each wave need be at one place.
  [[gnu::noinline]] void SyncStaggered(const Place& place) {
    scheduler.Meet(Wave(), grid.wave_size, place, nullptr, [](const std::vector<void*>&) {});
    SyncAll(Place::current());
  }

  // Gives every lane all lanes' `bytes` at `value`, one after the other.
  [[gnu::noinline]] void Gather(const void* value, std::size_t bytes, void* all, const Place& place) {
    std::pair<const void*, void*> offer(value, all);
    scheduler.Meet(Wave(), grid.wave_size, place, &offer, [&](const std::vector<void*>& offers) {
      const auto of = [&](int lane) { return *static_cast<decltype(offer)*>(offers[lane]); };
      for (int lane = 0; lane < grid.wave_size; ++lane)
        std::memcpy(static_cast<std::byte*>(all) + lane * bytes, of(lane).first, bytes);
      for (int lane = 0; lane < grid.wave_size; ++lane) std::memmove(of(lane).second, all, grid.wave_size * bytes);
    });
  }

  [[gnu::noinline]] void ReadLds(void* to, const void* from, int bytes, const Place& place) {
    lds.Read(Current(), Locate(from, bytes, true, place), bytes, place);
    std::memcpy(to, from, bytes);
  }
  [[gnu::noinline]] void WriteLds(void* to, const void* from, int bytes, const Place& place) {
    lds.Write(Current(), Current().Now(), Locate(to, bytes, false, place), bytes, place);
    std::memcpy(to, from, bytes);
  }
  [[gnu::noinline]] int AddLds(int* to, int amount, const Place& place) {
    lds.Read(Current(), Locate(to, sizeof(int), false, place), sizeof(int), place, /*adds=*/true);
    return std::exchange(*to, *to + amount);
  }
  [[gnu::noinline]] void ReadGlobal(void* to, const void* from, int bytes, int alignment, const Place& place) {
    memory.Check(from, bytes, alignment, "read", place);
    memory.Order(from, bytes, /*writes=*/false, Current().SawPredecessor(), place);
    if (Simulator::options.profile) profiler.RecordFetch(Current().thread, from, bytes, place);
    Simulator::counts.global_bytes_read += bytes;
    std::memcpy(to, from, bytes);
  }
  [[gnu::noinline]] void WriteGlobal(void* to, const void* from, int bytes, int alignment, const Place& place) {
    memory.Check(to, bytes, alignment, "write", place);
    memory.Order(to, bytes, /*writes=*/true, Current().SawPredecessor(), place);
    Simulator::counts.global_bytes_written += bytes;
    std::memcpy(to, from, bytes);
  }

  Grid grid;
  int id;
  GlobalMemory& memory;
  Lds lds;
  AsyncUnit async;
  Profiler profiler;
  Meeting everyone;
  std::vector<Meeting> waves;
  std::map<int, Meeting> named_barriers;
  std::vector<std::map<const void*, PendingMultiply>> multiplies;  // by thread, and then by accumulator
  Scheduler scheduler;

 private:
  int Locate(const void* pointer, int bytes, bool read, const Place& place) {
    const int offset = lds.OffsetOf(pointer, bytes, bytes, place);
    if (Simulator::options.profile) profiler.RecordLds(Current().thread, offset, bytes, read, place);
    return offset;
  }
};

// Workgroups run one after another in a shuffled order, so none may wait for another.
inline Status RunGrid(const Grid& grid, const std::function<void()>& body) {
  GlobalMemory memory(grid.overlaps);
  std::mt19937 random(Simulator::options.seed);
  std::vector<int> order(grid.workgroups);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), random);
  for (const int id : order) {
    Workgroup workgroup(grid, id, memory, random());
    Workgroup::running = &workgroup;
    Status status;
    try {
      workgroup.scheduler.Run(body);
      workgroup.async.CheckIdle();
    } catch (const Fault& fault) {
      status = {StatusCode::kKernelFault, Concat("workgroup ", id, ": ", fault.what())};
    }
    workgroup.profiler.Settle();
    Workgroup::running = nullptr;
    if (!status) return status;
  }
  return {};
}

}  // namespace quilt::detail::sim
