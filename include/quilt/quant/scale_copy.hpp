// Brings the scales that vary along K from global memory into a table of floats in LDS.
#pragma once

#include "quilt/problem/footprint.hpp"
#include "quilt/problem/work.hpp"

namespace quilt::detail {

// kThreads threads copy kCount consecutive blocks, for kSpan rows and kSpan columns at a time.
// Neighbouring threads take neighbouring blocks, which are usually adjacent in memory.
template <class Scaling, int kThreads, int kCount, int kSpan>
class ScaleCopy {
  using Problem = typename Scaling::Problem;
  using T = typename Problem::Target;
  using AScales = typename Scaling::AScales;
  using BScales = typename Scaling::BScales;
  static constexpr int kPitch = kThreads / kCount;
  static constexpr int kRowPasses = CeilDiv(Min(kSpan, Problem::kTileM), kPitch);
  static constexpr int kColumnPasses = CeilDiv(Min(kSpan, Problem::kTileN), kPitch);
  static constexpr bool kGathers = Problem::kOptions.gather_a && Scaling::kABlocks;
  static constexpr int kBLoads = Scaling::kFoldsB ? Scaling::kFolds : kColumnPasses;

 public:
  // The table has room for every thread's write, because a test would split a main loop.
  using Table = typename Scaling::template Table<kCount, kPitch>;
  static constexpr int kLoads =
      (Scaling::kABlocks ? kRowPasses : 0) + (Scaling::kBBlocks ? kBLoads : 0) * BScales::kLoads;

  // Scales wait here as they were loaded, because arithmetic on them would wait for the loads.
  struct Registers {
    Array<typename AScales::Scale, Scaling::kABlocks ? kRowPasses : 0> a;
    Array<typename BScales::Scale, Scaling::kBBlocks ? kBLoads : 0> b;
  };

  QUILT_DEVICE ScaleCopy(const Group& group, const Work& work, int thread)
      : a_(group, work), b_(group, work), last_k_(work.k + work.depth - 1), thread_(thread) {
    if constexpr (kGathers) {
      QUILT_UNROLL
      for (int pass = 0; pass < kRowPasses; ++pass) gathered_[pass] = a_.LineOf(Line(pass));
    }
  }

  QUILT_DEVICE Registers Load(int first_k, int first = 0) const {
    const int k = Min(first_k + Block() * Scaling::kDepth, last_k_);
    Registers registers{};
    if constexpr (Scaling::kABlocks) {
      const std::byte* const at = a_.At(k);
      QUILT_UNROLL
      for (int pass = 0; pass < kRowPasses; ++pass) {
        if constexpr (kGathers) {
          registers.a[pass] = a_.LoadLine(at, gathered_[pass]);
        } else {
          registers.a[pass] = a_.Load(at, first + Line(pass));
        }
      }
    }
    if constexpr (Scaling::kBBlocks) {
      const auto at = b_.At(k);
      QUILT_UNROLL
      for (int i = 0; i < kBLoads; ++i)
        registers.b[i] = b_.Load(at, Scaling::kFoldsB ? i * Scaling::kFoldedColumns : first + Line(i));
    }
    return registers;
  }

  QUILT_DEVICE static bool CanStream() { return true; }
  QUILT_DEVICE Registers Stream(int first_k) const { return Load(first_k); }

  QUILT_DEVICE void Write(const Registers& registers, Table& table, int first = 0) const {
    if constexpr (Scaling::kByRow) {
      QUILT_UNROLL
      for (int i = 0; i < kRowPasses * Scaling::kFolds; ++i) {
        const int pass = i / Scaling::kFolds;
        const int fold = i % Scaling::kFolds;
        float scale = 1;
        if constexpr (Scaling::kABlocks) scale *= static_cast<float>(registers.a[pass]);
        if constexpr (Scaling::kFoldsB) scale *= static_cast<float>(registers.b[fold]);
        Put<Problem::kTileM>(table.by_row[fold * kCount + Block()].data(), first + Line(pass), scale);
      }
    }
    if constexpr (Scaling::kByColumn) {
      QUILT_UNROLL
      for (int pass = 0; pass < kColumnPasses; ++pass) {
        Put<Problem::kTileN>(table.by_column[Block()].data(), first + Line(pass), b_.Value(registers.b[pass]));
        if constexpr (Scaling::kZeroPoints)
          Put<Problem::kTileN>(table.addends[Block()].data(), first + Line(pass), b_.Addends(registers.b[pass]));
      }
    }
  }

 private:
  QUILT_DEVICE int Block() const { return static_cast<int>(thread_ % kCount); }
  QUILT_DEVICE int Line(int pass) const { return static_cast<int>(thread_ / kCount) + pass * kPitch; }

  template <int kLength, class Scale>
  QUILT_DEVICE static void Put(Scale* line, int index, Scale scale) {
    constexpr int kLongest = Max(Problem::kTileM, Problem::kTileN);
    if (kSpan >= kLongest || kLength == RoundUp(kLongest, kSpan) || index < kLength) T::StoreLds(line + index, scale);
  }

  AScales a_;
  BScales b_;
  int last_k_;
  unsigned thread_;
  Array<int, kGathers ? kRowPasses : 0> gathered_;
};

}  // namespace quilt::detail
