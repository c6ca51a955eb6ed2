// Brings the scales that the matrix instruction applies from global memory to LDS. It takes the place of a ScaleCopy.
#pragma once

#include "quilt/quant/exponents.hpp"
#include "quilt/quant/scale_view.hpp"
#include "quilt/tile/window.hpp"

namespace quilt::detail {

template <class Scaling, int kThreads>
class MxScaleCopy {
  using Problem = typename Scaling::Problem;
  using T = typename Problem::Target;
  static constexpr int kCount = Problem::kTileK / Scaling::kDepth;  // of blocks in a step
  static constexpr int kPitch = kThreads / kCount;
  // Exponents are read 16 lines of a block at a time, and the banks need them written so.
  static constexpr unsigned kRun = kPitch % 16 == 0 ? 16 : 1;
  static constexpr int kRowPasses = Scaling::kABlocks ? CeilDiv(Problem::kTileM, kPitch) : 0;
  static constexpr int kColumnPasses = Scaling::kBBlocks ? CeilDiv(Problem::kTileN, kPitch) : 0;
  static constexpr bool kTakeTurns = RowsOf(Problem::kShape).HasSeveralHeights();
  static constexpr ExponentShape kRows = {Problem::kTileM, Problem::kWavesM, kTakeTurns,
                                          kCount,          Scaling::kDepth,  kPitch};
  static constexpr ExponentShape kColumns = {Problem::kTileN, Problem::kWavesN, false, kCount, Scaling::kDepth, kPitch};

 public:
  static constexpr int kLoads = kRowPasses + kColumnPasses;
  struct alignas(16) Table {
    std::conditional_t<Scaling::kABlocks, Exponents<T, kRows>, std::false_type> by_row;
    std::conditional_t<Scaling::kBBlocks, Exponents<T, kColumns>, std::false_type> by_column;
  };
  struct Registers {
    Array<std::uint32_t, kRowPasses> a;
    Array<std::uint32_t, kColumnPasses> b;
  };

  QUILT_DEVICE MxScaleCopy(const Group& group, const Work& work, unsigned thread)
      : block_(static_cast<int>(thread / kRun % kCount)),
        line_(static_cast<int>(thread / kRun / kCount * kRun + thread % kRun)),
        end_(work.k + work.depth),
        a_({group, work}, block_, line_),
        b_({group, work}, block_, line_) {}

  QUILT_DEVICE bool CanStream() const { return a_.CanStream(end_) && b_.CanStream(end_); }

  QUILT_DEVICE Registers Load(int first_k) const {
    const int k = Min(first_k + block_ * Scaling::kDepth, end_ - 1);
    return {a_.Load(k, line_), b_.Load(k, line_)};
  }
  // This one takes a whole step, and needs no vector arithmetic. Past the end, the shortest steps repeat the last,
  // which takes fewer scalar instructions than to load nothing.
  QUILT_DEVICE Registers Stream(int first_k) const {
    constexpr bool kRepeats = Problem::kTileK == 128;
    const int last = (end_ / Problem::kTileK - 1) * Problem::kTileK;
    const int k = kRepeats ? Min(first_k, last) : first_k;
    const bool live = last >= (kRepeats ? 0 : k);
    return {a_.Stream(k, live), b_.Stream(k, live)};
  }

  QUILT_DEVICE void Write(const Registers& registers, Table& table) const {
    if constexpr (Scaling::kABlocks) Write(registers.a, table.by_row);
    if constexpr (Scaling::kBBlocks) Write(registers.b, table.by_column);
  }

 private:
  template <class View, int kPasses>
  class Side {
   public:
    QUILT_DEVICE Side(const View& view, int block, int line)
        : view_(view), window_(view.Corner(), [&](int pass) QUILT_LAMBDA {
            return view.OffsetOf(view.LineOf(line + pass * kPitch), block * Scaling::kDepth);
          }) {}
    QUILT_DEVICE bool CanStream(int end) const {
      return Window<T, kPasses>::Reaches(view_.OffsetOf(view_.Lines(), end));
    }
    QUILT_DEVICE auto Load(int k, int line) const {
      Array<std::uint32_t, kPasses> bytes;
      QUILT_UNROLL
      for (int pass = 0; pass < kPasses; ++pass) bytes[pass] = view_.Load(view_.At(k), line + pass * kPitch).bits;
      return bytes;
    }
    QUILT_DEVICE auto Stream(int k, bool live) const {
      Array<std::uint32_t, kPasses> bytes;
      QUILT_UNROLL
      for (int pass = 0; pass < kPasses; ++pass)
        bytes[pass] = window_.template Load<std::uint8_t>(pass, view_.OffsetOf(0, k), true, live);
      return bytes;
    }

   private:
    View view_;
    Window<T, kPasses> window_;
  };
  template <class View>
  struct Side<View, 0> {
    QUILT_DEVICE Side(const View& /*view*/, int /*block*/, int /*line*/) {}
    QUILT_DEVICE static bool CanStream(int /*end*/) { return true; }
    QUILT_DEVICE static Array<std::uint32_t, 0> Load(int /*k*/, int /*line*/) { return {}; }
    QUILT_DEVICE static Array<std::uint32_t, 0> Stream(int /*k*/, bool /*live*/) { return {}; }
  };

  template <std::size_t kPasses, class Lds>
  QUILT_DEVICE void Write(const Array<std::uint32_t, kPasses>& bytes, Lds& lds) const {
    QUILT_UNROLL
    for (unsigned pass = 0; pass < kPasses; ++pass) lds.Write(block_, line_, pass, bytes[pass]);
  }

  int block_;
  int line_;
  int end_;
  Side<typename Scaling::AScales, kRowPasses> a_;
  Side<typename Scaling::BScales, kColumnPasses> b_;
};

}  // namespace quilt::detail
