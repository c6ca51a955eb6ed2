// Brings the scales that vary along K from global memory into a table of floats in LDS.
#pragma once

#include "quilt/tile/scale_window.hpp"

namespace quilt::detail {

// kThreads threads copy kCount consecutive blocks, for kSpan rows and kSpan columns at a time.
// Neighbouring threads take neighbouring blocks, which are usually adjacent in memory.
template <class Scaling, int kThreads, int kCount, int kSpan>
class ScaleCopy {
  using Problem = typename Scaling::Problem;
  using T = typename Problem::Target;
  using AScales = typename Scaling::AScales;
  using BScales = typename Scaling::BScales;
  // A format that reads its own scales has no buffer.
  static constexpr bool kBuffered = T::kHasBuffers && !Scaling::kZeroPoints && !Scaling::kPairs;
  // If there are threads enough, each takes one fold of its row and not all of them.
  static constexpr bool kOneFold = kBuffered && Scaling::kFolds > 1 && kThreads % (kCount * Scaling::kFolds) == 0 &&
                                   kThreads / kCount / Scaling::kFolds >= Problem::kTileM;
  static constexpr int kFolds = kOneFold ? 1 : Scaling::kFolds;  // of a thread
  static constexpr int kPitch = kThreads / kCount / (Scaling::kFolds / kFolds);
  static constexpr int kRowPasses = CeilDiv(Min(kSpan, Problem::kTileM), kPitch);
  static constexpr int kColumnPasses = CeilDiv(Min(kSpan, Problem::kTileN), kPitch);
  static constexpr bool kGathers = Problem::kOptions.gather_a && Scaling::kABlocks;
  static constexpr int kALoads = Scaling::kABlocks ? kRowPasses : 0;
  static constexpr int kBLoads = !Scaling::kBBlocks ? 0 : Scaling::kFoldsB ? kFolds : kColumnPasses;

 public:
  // The table has room for every thread's write, because a test would split a main loop.
  using Table = typename Scaling::template Table<kCount, kPitch>;
  static constexpr int kLoads = kALoads + kBLoads * BScales::kLoads;

  // Scales wait here as they were loaded, because arithmetic on them would wait for the loads.
  struct Registers {
    Array<typename AScales::Scale, kALoads> a;
    Array<typename BScales::Scale, kBLoads> b;
  };

  QUILT_DEVICE ScaleCopy(const Group& group, const Work& work, int thread)
      : a_(group, work),
        b_(group, work),
        last_k_(work.k + work.depth - 1),
        thread_(thread),
        a_window_(a_, Block() * Scaling::kDepth, last_k_ + 1, [&](int pass) QUILT_LAMBDA { return Line(pass); }),
        b_window_(b_, Block() * Scaling::kDepth, last_k_ + 1, [&](int i) QUILT_LAMBDA { return Column(i); }) {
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
      for (int i = 0; i < kBLoads; ++i) registers.b[i] = b_.Load(at, Column(i, first));
    }
    return registers;
  }

  QUILT_DEVICE bool CanStream() const { return a_window_.CanStream() && b_window_.CanStream(); }
  // This one takes a whole step.
  QUILT_DEVICE Registers Stream(int first_k) const {
    if constexpr (kBuffered) {
      return {a_window_.Load(first_k), b_window_.Load(first_k)};
    } else {
      return Load(first_k);
    }
  }

  QUILT_DEVICE void Write(const Registers& registers, Table& table, int first = 0) const {
    if constexpr (Scaling::kByRow) {
      QUILT_UNROLL
      for (int i = 0; i < kRowPasses * kFolds; ++i) {
        const int pass = i / kFolds;
        const int fold = i % kFolds;
        float scale = 1;
        if constexpr (Scaling::kABlocks) scale *= static_cast<float>(registers.a[pass]);
        // Opaque keeps the product behind a barrier's wait for direct copies, so it needs no wait of its own.
        if constexpr (kOneFold && T::kCopiesToLds) scale = std::bit_cast<float>(T::Opaque(std::bit_cast<int>(scale)));
        if constexpr (Scaling::kFoldsB) scale *= static_cast<float>(registers.b[fold]);
        Put<Problem::kTileM>(table.by_row[Fold(fold) * kCount + Block()].data(), first + Line(pass), scale);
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
  QUILT_DEVICE int Line(int pass) const {
    return static_cast<int>(kOneFold ? thread_ / kCount % kPitch : thread_ / kCount) + pass * kPitch;
  }
  QUILT_DEVICE int Fold(int i) const { return kOneFold ? static_cast<int>(thread_ / kCount / kPitch) : i; }
  QUILT_DEVICE int Column(int i, int first = 0) const {
    return Scaling::kFoldsB ? Fold(i) * Scaling::kFoldedColumns : first + Line(i);
  }

  template <int kLength, class Scale>
  QUILT_DEVICE static void Put(Scale* line, int index, Scale scale) {
    constexpr int kLongest = Max(Problem::kTileM, Problem::kTileN);
    if (kSpan >= kLongest || kLength == RoundUp(kLongest, kSpan) || index < kLength) T::StoreLds(line + index, scale);
  }

  AScales a_;
  BScales b_;
  int last_k_;
  unsigned thread_;
  ScaleWindow<Problem, AScales, kBuffered ? kALoads : 0> a_window_;
  ScaleWindow<Problem, BScales, kBuffered ? kBLoads : 0> b_window_;
  Array<int, kGathers ? kRowPasses : 0> gathered_;
};

}  // namespace quilt::detail
