// The warp-specialised pipeline's ring, whose entries differ in size. The simulator reports any that overlap.
#include <gtest/gtest.h>
#include <quilt/quilt.hpp>

#include <random>

namespace quilt::test {
namespace {

using T = Simulated<Sm90>;
using Ring = detail::Ring<T, 7 * 1024>;

void PassEntriesOfEverySize() {
  auto& ring = T::Lds<Ring>();
  if (T::ThreadId() == 0) ring.Init(0, 1);
  T::SyncWorkgroup();
  Ring::Producer producer;
  Ring::Cursor cursor;
  std::minstd_rand sizes;
  for (int turn = 0; turn < 200; ++turn) {
    const int chunks = 64 * static_cast<int>(sizes() % 5);
    const bool produces = T::ThreadId() == 0;
    const Ring::Entry entry = produces ? producer.Reserve(ring, chunks) : cursor.Place(chunks);
    if (!produces) ring.AwaitFull(entry.index);
    for (int chunk = 0; chunk < chunks; chunk += 64) {
      int* const word = reinterpret_cast<int*>(ring.At(entry.offset + chunk));
      if (produces) T::StoreLds(word, turn);
      if (T::LoadLds(word) != turn) T::Trap();
    }
    if (produces) T::Arrive(ring.Full(entry.index));
    ring.Release(entry.index, !produces);
  }
}

TEST(Ring, NoEntryCoversOneThatIsStillInUse) {
  EXPECT_EQ(LaunchKernel<T>(PassEntriesOfEverySize, 1, 2, nullptr).message(), "");
}

}  // namespace
}  // namespace quilt::test
