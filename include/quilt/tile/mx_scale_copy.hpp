// Brings the scales that the matrix instruction applies from global memory to LDS. It takes the place of a ScaleCopy.
#pragma once

#include "quilt/quant/exponents.hpp"
#include "quilt/tile/scale_window.hpp"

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
        a_(group, work),
        b_(group, work),
        a_window_(a_, FirstK(), end_, [&](int pass) QUILT_LAMBDA { return Line(pass); }),
        b_window_(b_, FirstK(), end_, [&](int pass) QUILT_LAMBDA { return Line(pass); }) {}

  QUILT_DEVICE Registers Load(int first_k) const {
    const int k = Min(first_k + FirstK(), end_ - 1);
    return {Load<kRowPasses>(a_, k), Load<kColumnPasses>(b_, k)};
  }

  QUILT_DEVICE bool CanStream() const { return a_window_.CanStream() && b_window_.CanStream(); }
  QUILT_DEVICE Registers Stream(int first_k) const { return {a_window_.Load(first_k), b_window_.Load(first_k)}; }

  QUILT_DEVICE void Write(const Registers& registers, Table& table) const {
    if constexpr (Scaling::kABlocks) Write(registers.a, table.by_row);
    if constexpr (Scaling::kBBlocks) Write(registers.b, table.by_column);
  }

 private:
  QUILT_DEVICE int FirstK() const { return block_ * Scaling::kDepth; }
  QUILT_DEVICE int Line(int pass) const { return line_ + pass * kPitch; }

  template <int kPasses, class View>
  QUILT_DEVICE Array<std::uint32_t, kPasses> Load(const View& view, int k) const {
    Array<std::uint32_t, kPasses> bytes{};
    if constexpr (kPasses != 0) {
      QUILT_UNROLL
      for (int pass = 0; pass < kPasses; ++pass) bytes[pass] = view.Load(view.At(k), Line(pass)).bits;
    }
    return bytes;
  }

  template <std::size_t kPasses, class Lds>
  QUILT_DEVICE void Write(const Array<std::uint32_t, kPasses>& bytes, Lds& lds) const {
    QUILT_UNROLL
    for (unsigned pass = 0; pass < kPasses; ++pass) lds.Write(block_, line_, pass, bytes[pass]);
  }

  int block_;
  int line_;
  int end_;
  typename Scaling::AScales a_;
  typename Scaling::BScales b_;
  ScaleWindow<Problem, typename Scaling::AScales, kRowPasses, std::uint8_t, std::uint32_t> a_window_;
  ScaleWindow<Problem, typename Scaling::BScales, kColumnPasses, std::uint8_t, std::uint32_t> b_window_;
};

}  // namespace quilt::detail
