// The counter from which workgroups draw their next tile.
#pragma once

#include "quilt/problem/work.hpp"

namespace quilt::detail {

// A kernel that clears the counter adds a microsecond to a launch. A target that swaps 16 bytes at once needs none,
// because the first to draw replaces whatever is there with a count and these 96 bits. The last to draw wipes them, so
// no launch leaves them for another to find.
inline constexpr Chunk kSealedTicket = {{1, 0xFFD7A5C3, 0x7FB1E96D, 0xFF8F7F2B}};

template <class T>
inline constexpr bool kSealsTickets = requires(Chunk chunk) { T::CompareAndSwap(&chunk, chunk, chunk); };

// One thread calls this. `first` is whether its workgroup has not drawn before.
template <class T>
QUILT_DEVICE int DrawTicket(Counters* counters, bool first) {
  T::AwaitPredecessor();
  if constexpr (kSealsTickets<T>) {
    constexpr Chunk kSealed = kSealedTicket;
    for (Chunk guess{}; first;) {
      const Chunk found = T::CompareAndSwap(reinterpret_cast<Chunk*>(counters), guess, kSealed);
      const auto same_seal = [&](const Chunk& other) QUILT_LAMBDA {
        return found[1] == other[1] && found[2] == other[2] && found[3] == other[3];
      };
      if (same_seal(kSealed)) break;
      if (same_seal(guess) && found[0] == guess[0]) return 0;
      guess = found;
    }
  }
  return T::FetchAndIncrement(&counters->ticket);
}

template <class T>
QUILT_DEVICE void WipeTicket(Counters* counters) {
  T::StoreGlobal(reinterpret_cast<Chunk*>(counters), Chunk{});
}

}  // namespace quilt::detail
