// ExponentCopy loads MXFP4's scales for the scale loader. There is one for every 32 weights, so the wave that does this
// can set the pace of the whole workgroup.
#pragma once

#include "quilt/problem/work.hpp"
#include "quilt/target/unroll.hpp"

namespace quilt::detail {

template <class Problem, int kBlocks>
class ExponentCopy {
  using T = typename Problem::Target;

 public:
  // A lane loads kRun blocks of four columns at a time. A batch is used up sooner than a load returns, so several are
  // in flight.
  template <int kRun, class BScales, class Reserve, class Publish>
  QUILT_DEVICE static void Copy(const BScales& b, const Work& work, Reserve reserve, Publish publish) {
    constexpr int kAcross = Min(4 * T::kWaveSize * kRun / kBlocks, Problem::kTileN);  // the columns of one pass
    using Loaded = std::conditional_t<kRun == 8, Packed<8>, std::uint16_t>;
    using Runs = Array<Packed<Max(kRun, 4)>, 4 * Problem::kTileN / kAcross>;
    constexpr int kAhead = sizeof(Runs) <= 64 ? 3 : 1;
    const int block = T::LaneId() * 4 / kAcross * kRun % kBlocks;
    const int column = T::LaneId() * 4 % kAcross;
    const int end = work.k + work.depth;
    const auto load = [&](Runs& runs, int k) QUILT_LAMBDA {
      if (k >= end) return;
      const std::byte* const at = b.At(Min(k + block * 32, (end - 1) / (32 * kRun) * (32 * kRun)));
      const int first = kRun == 8 ? column : T::Opaque(column);  // or too many addresses would stay in registers
      QUILT_UNROLL
      for (unsigned i = 0; i < runs.size(); ++i)
        runs[i] = {{b.template Load<Loaded>(at, first + i / 4 * kAcross + i % 4)}};
    };
    Array<Runs, kAhead> in_flight{};
    QUILT_UNROLL
    for (int slot = 0; slot < kAhead; ++slot) load(in_flight[slot], work.k + slot * kBlocks * 32);
    int k = work.k;
    Cycle<kAhead>([&](int slot) QUILT_LAMBDA {
      if (k >= end) return false;
      const Runs& runs = in_flight[slot];
      auto& batch = reserve();
      const auto write = [&](auto widen) QUILT_LAMBDA {
        if (kRun == 8 && T::LaneId() * 4 >= kAcross) return;
        QUILT_UNROLL
        for (unsigned i = 0; i < runs.size() / 4 * kRun; ++i) {
          Chunk scales;
          QUILT_UNROLL
          for (int j = 0; j < 4; ++j)
            scales[j] = widen(T::PickBytes(runs[i / kRun * 4 + j][i % kRun / 4], 0, 0x4440 + i % kRun % 4));
          T::StoreLds(reinterpret_cast<Chunk*>(&batch.by_column[block + i % kRun][column + i / kRun * kAcross]),
                      scales);
        }
      };
      if (HasExtremes<kRun>(runs)) [[unlikely]] {
        write([](std::uint8_t byte) { return std::bit_cast<std::uint32_t>(static_cast<float>(E8m0{byte})); });
      } else {
        write([](std::uint32_t byte) { return byte << 23; });
      }
      publish();
      load(in_flight[slot], k + kAhead * kBlocks * 32);
      k += kBlocks * 32;
      return true;
    });
  }

 private:
  // Returns whether any byte may be 0 or 255, which need more than a shift to become floats. Their top two bits are
  // equal.
  template <int kRun, class Runs>
  QUILT_DEVICE static bool HasExtremes(const Runs& runs) {
    std::uint32_t usual = ~0U;
    QUILT_UNROLL
    for (unsigned i = 0; i < sizeof(Runs) / 4; ++i) {
      const std::uint32_t word = runs[i % runs.size()][i / runs.size()];
      usual &= word ^ word << 1;
    }
    return (~usual & (kRun == 8 ? 0x80808080 : 0x8080)) != 0;
  }
};

}  // namespace quilt::detail
