// MXFP4 has a scale for every 32 weights, so the wave that loads them can set the pace of the whole workgroup.
#pragma once

#include "quilt/problem/work.hpp"
#include "quilt/target/control_flow.hpp"

namespace quilt::detail {

// A lane takes four columns of every 128. It loads the aligned words in which a column's kBlocks exponents lie, because
// a column may start at any byte: gpt-oss's have 90.
template <class Problem, int kBlocks>
class ExponentCopy {
  using T = typename Problem::Target;
  static constexpr int kAcross = 4 * T::kWaveSize;
  static constexpr int kColumns = 4 * CeilDiv(Problem::kTileN, kAcross);
  static constexpr int kWords = kBlocks / 4;
  using Words = Array<Array<std::uint32_t, kWords + 1>, kColumns>;
  // A batch is used up sooner than a load returns, so several are in flight.
  static constexpr int kAhead = Max<int>(160 / sizeof(Words), 1);

 public:
  template <class BScales, class Reserve, class Publish>
  QUILT_DEVICE static void Copy(const BScales& b, const Work& work, Reserve reserve, Publish publish) {
    const int blocks = CeilDiv(work.depth, 32);
    const auto start = [&](const std::byte* at, int lane, int i) QUILT_LAMBDA {
      return b.template Address<std::byte>(at, b.LineOf(lane * 4 + i / 4 * kAcross + i % 4));
    };
    std::uint32_t leads = 0;  // a nibble for each column counts the bytes before its first, in that one's word
    QUILT_UNROLL
    for (int i = 0; i < kColumns; ++i)
      leads |= reinterpret_cast<std::uintptr_t>(start(b.At(work.k), T::LaneId(), i)) % 4 << 4 * i;
    const auto load = [&](Words& words, int block) QUILT_LAMBDA {
      if (block >= blocks) return;
      const std::byte* const at = b.At(work.k + block * 32);
      const int lane = T::Opaque(T::LaneId());  // or too many addresses would stay in registers
      QUILT_UNROLL
      for (int i = 0; i < kColumns; ++i) {
        const int lead = static_cast<int>(reinterpret_cast<std::uintptr_t>(start(at, lane, i)) % 4);
        const auto* const first = reinterpret_cast<const std::uint32_t*>(start(at, lane, i) - lead);
        const int bytes = lead + Min(blocks - block, kBlocks);
        QUILT_UNROLL
        for (int word = 0; word <= kWords; ++word)
          words[i][word] = word == 0 || 4 * word < bytes ? T::LoadGlobal(first + word) : 0x7F7F7F7F;
      }
    };
    Array<Words, kAhead> in_flight{};
    QUILT_UNROLL
    for (int slot = 0; slot < kAhead; ++slot) load(in_flight[slot], slot * kBlocks);
    int block = 0;
    Cycle<kAhead>([&](int slot) QUILT_LAMBDA {
      if (block >= blocks) return false;
      Write(in_flight[slot], leads, blocks - block, reserve());
      publish();
      load(in_flight[slot], block + kAhead * kBlocks);
      block += kBlocks;
      return true;
    });
  }

 private:
  // Blocks past the first `count` multiply zeros, so they may have any finite scale.
  template <class Batch>
  QUILT_DEVICE static void Write(Words& words, std::uint32_t leads, int count, Batch& batch) {
    // A byte of 0 or 255 needs more than a shift to become a float. Its top two bits are equal.
    std::uint32_t usual = ~0U;
    QUILT_UNROLL
    for (int i = 0; i < kColumns * kWords; ++i) {
      auto& line = words[i / kWords];
      std::uint32_t& word = line[i % kWords];
      word = T::PickBytes(word, line[i % kWords + 1], (leads >> 4 * (i / kWords) & 3) * 0x1111 + 0x3210);
      usual &= word ^ word << 1;
    }
    const auto write = [&](auto widen) QUILT_LAMBDA {
      QUILT_UNROLL
      for (int i = 0; i < kColumns / 4 * kBlocks; ++i) {
        const int block = i % kBlocks;
        Chunk scales;
        QUILT_UNROLL
        for (int j = 0; j < 4; ++j)
          scales[j] = widen(T::PickBytes(words[i / kBlocks * 4 + j][block / 4], 0, 0x4440 + block % 4), block);
        if (const int column = T::LaneId() * 4 + i / kBlocks * kAcross;
            Problem::kTileN % kAcross == 0 || column < Problem::kTileN)
          T::StoreLds(reinterpret_cast<Chunk*>(&batch.by_column[block][column]), scales);
      }
    };
    if ((~usual & 0x80808080) != 0) [[unlikely]] {
      write([&](std::uint8_t byte, int block) QUILT_LAMBDA {
        return block < count ? std::bit_cast<std::uint32_t>(static_cast<float>(E8m0{byte})) : 0;
      });
    } else {
      write([](std::uint32_t byte, int /*block*/) { return byte << 23; });
    }
  }
};

}  // namespace quilt::detail
