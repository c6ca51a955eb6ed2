// The simulator can say no, and says where.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <set>
#include <source_location>
#include <string>
#include <vector>

#include "support/experiment.hpp"

namespace quilt::test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using Amd = Simulated<Gfx942>;
using Cdna4 = Simulated<Gfx950>;
using Hopper = Simulated<Sm90>;
using Place = std::source_location;
using Words = std::array<int, 256>;

template <class T = Amd>
std::string FaultOf(void (*kernel)(), int threads = 128) {
  const Status status = LaunchKernel<T>(kernel, 1, threads, nullptr);
  EXPECT_EQ(status.code(), status ? StatusCode::kOk : StatusCode::kKernelFault);
  return status.message();
}

auto Names(const std::string& kind) { return AllOf(HasSubstr(kind), HasSubstr("simulator_test.cpp:")); }

template <bool kAfterWrite, bool kAfterRead>
void PassAlong() {
  auto& words = Amd::Lds<Words>();
  Amd::StoreLds(&words[Amd::ThreadId()], 1);
  if (kAfterWrite) Amd::SyncWorkgroup();
  Amd::LoadLds(&words[(Amd::ThreadId() + 64) % 128]);
  if (kAfterRead) Amd::SyncWorkgroup();
  Amd::StoreLds(&words[Amd::ThreadId()], 2);
}

TEST(SimulatorFinds, RacesInEveryOrder) {
  for (Simulator::options.seed = 0; Simulator::options.seed < 8; ++Simulator::options.seed) {
    EXPECT_EQ(FaultOf(PassAlong<true, true>), "");
    EXPECT_THAT(FaultOf(PassAlong<false, true>), Names("LDS race"));
    EXPECT_THAT(FaultOf(PassAlong<true, false>), Names("LDS race"));
    EXPECT_THAT(FaultOf([] { Amd::StoreLds(Amd::Lds<Words>().data(), 1); }), Names("LDS race"));
  }
}

// A shuffle puts the read first, but orders no memory.
void WriteAfterRead() {
  auto& words = Amd::Lds<Words>();
  Amd::LoadLds(&words[Amd::ThreadId() ^ 1]);
  Amd::Shuffle(0, 0);
  Amd::StoreLds(&words[Amd::ThreadId()], 1);
}

TEST(SimulatorFinds, AWriteOverWhatAnotherThreadRead) {
  EXPECT_THAT(FaultOf(WriteAfterRead), AllOf(Names("LDS race"), HasSubstr("what was read by")));
}

template <bool kBeforeRead>
void CountInLds() {
  int* const counter = Amd::Lds<Words>().data();
  if (Amd::ThreadId() == 0) Amd::StoreLds(counter, 0);
  Amd::SyncWorkgroup();
  Amd::FetchAndAddLds(counter, 2);
  if (kBeforeRead) Amd::SyncWorkgroup();
  if (Amd::LoadLds(counter) != 256 && kBeforeRead) Amd::Trap();
}

TEST(SimulatorFinds, AReadAmidAtomicAdditions) {
  EXPECT_EQ(FaultOf(CountInLds<true>), "");
  EXPECT_THAT(FaultOf(CountInLds<false>), Names("LDS race"));
}

TEST(SimulatorFinds, AReadOfWhatAnOverlappedKernelWrites) {
  const Buffer word(sizeof(int));
  const auto write = +[](int* to) {
    Hopper::ReleaseSuccessor();
    Hopper::StoreGlobal(to, 1);
  };
  const auto read = +[](int* from, bool awaits) {
    if (awaits) Hopper::AwaitPredecessor();
    Hopper::LoadGlobal(from);
  };
  const auto fault = [&](bool overlaps, bool awaits) {
    EXPECT_TRUE(Hopper::Launch(write, {1, 1, nullptr}, word.data<int>()));
    return Hopper::Launch(read, {1, 1, nullptr, overlaps}, word.data<int>(), awaits).message();
  };
  EXPECT_EQ(fault(false, false), "");
  EXPECT_EQ(fault(true, true), "");
  EXPECT_THAT(fault(true, false), Names("global race"));
}

TEST(SimulatorFinds, AccessesOutOfBoundsOrOffAlignment) {
  EXPECT_THAT(FaultOf([] { Amd::LoadLds(Amd::Lds<Words>().data() + Amd::ThreadId() + 129); }),
              Names("LDS access out of bounds"));
  EXPECT_THAT(FaultOf([] { Amd::Lds<std::array<Words, 65>>(); }), Names("out of LDS"));
  static const Buffer kBuffer(128 * sizeof(int));
  EXPECT_EQ(FaultOf([] { Amd::StoreGlobal(kBuffer.data<int>() + Amd::ThreadId(), 0); }), "");
  EXPECT_THAT(FaultOf([] { Amd::StoreGlobal(kBuffer.data<int>() + Amd::ThreadId() + 1, 0); }),
              Names("global access out of bounds"));
  EXPECT_THAT(FaultOf<Hopper>([] { Hopper::LoadGlobal(reinterpret_cast<int*>(kBuffer.data<char>() + 2)); }),
              Names("misaligned global access"));
}

void OneWaveSkipsTheBarrier() {
  if (Amd::WaveId() == 0) Amd::SyncWorkgroup();
}

void LanesMeetAtDifferentBarriers() {
  if (Amd::ThreadId() < 3) return Amd::SyncWorkgroup();
  Amd::SyncWorkgroup();
}

TEST(SimulatorFinds, DivergentBarriers) {
  EXPECT_THAT(FaultOf(OneWaveSkipsTheBarrier), Names("divergent barrier"));
  EXPECT_THAT(FaultOf(LanesMeetAtDifferentBarriers), Names("divergent barrier"));
  EXPECT_THAT(FaultOf([] { Amd::Uniform(Amd::LaneId()); }), Names("a value differs between lanes"));
  EXPECT_THAT(FaultOf([] {
                if (Amd::LaneId() == 0) Amd::WaveId();
              }),
              Names("divergent barrier"));
}

TEST(SimulatorFinds, Deadlocks) {
  EXPECT_THAT(FaultOf<Hopper>([] {
                auto* const barrier = &Hopper::Lds<detail::LdsBarrier>();
                if (Hopper::ThreadId() == 0) Hopper::InitBarrier(barrier, 129);
                Hopper::SyncWorkgroup();
                Hopper::Arrive(barrier);
                Hopper::Await(barrier, 0);
              }),
              Names("deadlock"));
}

TEST(SimulatorState, LdsStartsPoisoned) {
  EXPECT_EQ(FaultOf([] { EXPECT_TRUE(std::isnan(Amd::LoadLds(&Amd::Lds<float>()))); }), "");
}

TEST(SimulatorState, TheOrderFollowsTheSeed) {
  static std::vector<int> order;
  const auto run = [](std::uint32_t seed) {
    order.clear();
    Simulator::options.seed = seed;
    EXPECT_TRUE(
        LaunchKernel<Amd>(+[] { order.push_back(Amd::WorkgroupId() * 256 + Amd::ThreadId()); }, 4, 256, nullptr));
    return order;
  };
  EXPECT_EQ(run(1), run(1));
  EXPECT_NE(run(1), run(2));
}

template <int kStride>
void ReadWithStride() {
  Amd::LoadLds(&Amd::Lds<Words>()[Amd::ThreadId() * kStride]);
}

TEST(SimulatorCounts, BankConflicts) {
  const auto conflicts = [](void (*kernel)()) {
    Simulator::counts = {};
    Simulator::options.profile = true;
    EXPECT_EQ(FaultOf(kernel, 64), "");
    Simulator::options.profile = false;
    return Simulator::counts.bank_conflicts;
  };
  EXPECT_EQ(conflicts(ReadWithStride<0>), 0);
  EXPECT_EQ(conflicts(ReadWithStride<1>), 0);
  EXPECT_EQ(conflicts(ReadWithStride<4>), 2 * 3);
  EXPECT_EQ(Simulator::counts.lds_bytes_read, 64 * 4);
}

// Lanes 0 to 3 and 20 to 23 are served together, on gfx950 with 12 to 15 and 24 to 27.
template <class T, int kOtherLane>
void TwoLanesReadOneBank() {
  auto& chunks = T::template Lds<std::array<detail::Chunk, 64>>();
  if (T::LaneId() == 0 || T::LaneId() == kOtherLane) T::LoadLds(&chunks[T::LaneId() == 0 ? 0 : 16]);
}

TEST(SimulatorCounts, BankConflictsByTheChipsOwnPhases) {
  const auto conflicts = []<class T>(T, void (*kernel)()) {
    Simulator::counts = {};
    Simulator::options.profile = true;
    EXPECT_EQ(FaultOf<T>(kernel, 64), "");
    Simulator::options.profile = false;
    return Simulator::counts.bank_conflicts;
  };
  EXPECT_EQ(conflicts(Amd{}, TwoLanesReadOneBank<Amd, 20>), 1);
  EXPECT_EQ(conflicts(Amd{}, TwoLanesReadOneBank<Amd, 4>), 0);
  EXPECT_EQ(conflicts(Amd{}, TwoLanesReadOneBank<Amd, 12>), 0);
  EXPECT_EQ(conflicts(Cdna4{}, TwoLanesReadOneBank<Cdna4, 12>), 1);
  EXPECT_EQ(conflicts(Cdna4{}, TwoLanesReadOneBank<Cdna4, 16>), 0);
}

TEST(SimulatorCounts, TheBytesOfAGemm) {
  Experiment experiment(SubjectAt(kMainSpecialized), {{256, 128, 512}}, {.groups = kBatch});
  Simulator::counts = {};
  ASSERT_TRUE(experiment.Run());
  constexpr double kOperands = (256 + 128) * 512 + 256 * 4 * 4;
  EXPECT_NEAR(Simulator::counts.global_bytes_read, kOperands, 0.03 * kOperands);
  EXPECT_NEAR(Simulator::counts.global_bytes_written, 256 * 128 * 2, 32);
}

// The library's own kernels, on targets that are broken in one place.

struct Broken {
  static inline std::set<std::string> places;
  static inline std::string skipped;

  static bool Keeps(const Place& place) {
    const std::string name = detail::sim::Describe(place);
    places.insert(name);
    return name != skipped;
  }
};

struct LosesABarrier : Amd {
  static void SyncWorkgroup(Place place = Place::current()) {
    if (Broken::Keeps(place)) Amd::SyncWorkgroup(place);
  }
  static void SyncStaggered(Place place = Place::current()) {
    if (Broken::Keeps(place)) Amd::SyncStaggered(place);
  }
};

struct NeverAwaitsCopies : Cdna4 {
  static void AwaitCopies() {}
};

struct LosesAWait : Hopper {
  static void Await(detail::LdsBarrier* barrier, int parity, Place place = Place::current()) {
    if (Broken::Keeps(place)) Hopper::Await(barrier, parity, place);
  }
  static void FenceAsyncProxy(Place place = Place::current()) {
    if (Broken::Keeps(place)) Hopper::FenceAsyncProxy();
  }
  static void AwaitStores(Place place = Place::current()) {
    if (Broken::Keeps(place)) Hopper::AwaitStores();
  }
};

struct LoadsOneTooFar : Amd {
  template <class Value>
  static Value LoadBuffer(const std::byte* base, int lane_offset, int offset, bool live,
                          Place place = Place::current()) {
    return Amd::LoadBuffer<Value>(base + (sizeof(Value) == 16 ? 1 : 0), lane_offset, offset, live, place);
  }
};

template <class T>
using Problem = GemmProblem<T, Fp8<T>, Fp8<T>, Bf16, TileShape{.block = {64, 128, 128}, .waves = {2, 2, 1}},
                            GemmOptions{.split_k = false}>;

template <class Pipeline>
Status Attempt(std::uint32_t seed) {
  using P = typename Pipeline::Problem;
  using Kernel =
      QuantGroupedGemmKernel<GemmTile1DPartitioner<P>, Pipeline, CShuffleEpilogue<P>, QuantType::ABQuantGrouped>;
  Subject subject;
  subject.format = Kernel::kFormat;
  subject.list = {Kernel::GetWorkSpaceSize, Kernel::GridSize, Launch<Kernel>};
  return Experiment(subject, {{64, 256, 1152}, {64, 256, 1280}}, {.launch = {.max_workgroups = 1}, .seed = seed})
      .Launch();
}

// Returns the places whose removal goes unnoticed.
template <class Pipeline>
std::vector<std::string> RemoveEachInTurn(std::size_t least) {
  Broken::places.clear();
  Broken::skipped = "";
  EXPECT_TRUE(Attempt<Pipeline>(0));
  EXPECT_GE(Broken::places.size(), least);
  std::vector<std::string> unnoticed;
  for (const std::string& place : std::set(Broken::places)) {
    Broken::skipped = place;
    if (Attempt<Pipeline>(1).code() != StatusCode::kKernelFault) unnoticed.push_back(place);
  }
  return unnoticed;
}

TEST(PlantedFaults, EveryRemovedBarrierIsFound) {
  EXPECT_THAT(RemoveEachInTurn<CompV3Pipeline<Problem<LosesABarrier>>>(6), ::testing::IsEmpty());
  EXPECT_THAT(RemoveEachInTurn<CompV4Pipeline<Problem<LosesABarrier>>>(5), ::testing::IsEmpty());
  EXPECT_THAT(RemoveEachInTurn<MemPipeline<Problem<LosesABarrier>>>(5), ::testing::IsEmpty());
  // This loop ends on a barrier of its own, so here the epilogue's first protects nothing.
  EXPECT_THAT(RemoveEachInTurn<PingPongPipeline<Problem<LosesABarrier>>>(8),
              ::testing::ElementsAre(HasSubstr("whole_workgroup.hpp")));
}

TEST(PlantedFaults, ADirectCopyThatIsNotAwaitedIsFound) {
  EXPECT_THAT(Attempt<CompV4Pipeline<Problem<NeverAwaitsCopies>>>(0).message(), HasSubstr("LDS race"));
}

// The producer's request for a tile only paces the tile scheduler; every other wait protects memory.
TEST(PlantedFaults, EveryRemovedWaitIsFound) {
  EXPECT_THAT(RemoveEachInTurn<WarpSpecializedPipeline<Problem<LosesAWait>>>(7),
              ::testing::ElementsAre(HasSubstr("helper_roles.hpp")));
}

// The careful copy is the only one that reads operands without buffers.
struct CountsCarefulLoads : Amd {
  static inline int count = 0;
  template <class Value>
  static Value LoadGlobal(const Value* from, Place place = Place::current()) {
    count += sizeof(Value) != 4 ? 1 : 0;  // the words are scales
    return Amd::LoadGlobal(from, place);
  }
};

TEST(RaggedK, StaysInThePipelineUnlessItIsShorterThanAChunk) {
  using P = Problem<CountsCarefulLoads>;
  using Kernel = GemmKernel<GemmTile1DPartitioner<P>, CompV3Pipeline<P>, CShuffleEpilogue<P>>;
  const Buffer a(std::vector<std::uint8_t>(400));
  const Buffer e(2);
  for (const auto& [skip, k] : {std::pair(0, 360), {48, 224}, {13, 133}, {200, 230}, {120, 130}}) {
    CountsCarefulLoads::count = 0;
    StackedGemmHostArgs stack{{.a_ptr = a.data(), .b_ptr = a.data(), .e_ptr = e.data(), .M = 1, .N = 1, .K = k}};
    stack.gemm.skip_K = skip;
    ASSERT_TRUE(Launch<Kernel>(stack, {}));
    EXPECT_EQ(CountsCarefulLoads::count != 0, k - skip < 16) << skip;
  }
}

TEST(PlantedFaults, AnOffByOneLoadIsFound) {
  const Status status = Attempt<CompV3Pipeline<Problem<LoadsOneTooFar>>>(0);
  EXPECT_EQ(status.code(), StatusCode::kKernelFault);
  EXPECT_THAT(status.message(),
              AllOf(HasSubstr("global access out of bounds: read of 16 bytes"), HasSubstr("window.hpp:")));
}

}  // namespace
}  // namespace quilt::test
