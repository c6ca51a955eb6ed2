// StagedOutput moves lines of C from LDS to global memory.
#pragma once

#include "quilt/epilogue/output_tile.hpp"
#include "quilt/epilogue/staged_lines.hpp"

namespace quilt::detail {

template <class Problem, int kOwnRows>
struct StagedOutput : StagedLines<Problem, kOwnRows> {
  using T = typename Problem::Target;
  using Lines = StagedLines<Problem, kOwnRows>;
  using Output = OutputTile<Problem>;
  using Element = typename Output::Element;
  static constexpr bool kByWaveGroup = false;  // any threads may drain it

  Output output{};
  int first_line = 0;  // of the whole matrix

  // kThreads threads store all but the first `skipped` lines.
  template <int kThreads>
  QUILT_DEVICE void Drain(const Group& /*group*/, const Work& /*work*/, const std::byte* scratch, int thread,
                          int skipped = 0) const {
    if (output.template HasRunsOf<Output::kChunkElements>()) {
      Move<kThreads, Output::kChunkElements>(scratch, thread, skipped);
    } else {
      Move<kThreads, 1>(scratch, thread, skipped);
    }
  }

 private:
  // A thread keeps its place in the line.
  template <int kThreads, int kRun>
  QUILT_DEVICE void Move(const std::byte* scratch, unsigned thread, int skipped) const {
    using Run = Vector<Element, kRun>;
    constexpr unsigned kAcross = Min(BitCeil(Lines::kLength / kRun), unsigned{T::kWaveSize});
    constexpr int kDown = kThreads / kAcross;
    const int first = skipped + static_cast<int>(thread / kAcross);
    QUILT_NO_UNROLL
    for (int at = static_cast<int>(thread % kAcross) * kRun; at < output.length; at += kAcross * kRun) {
      Element* to = output.corner + first * output.stride + at;
      QUILT_NO_UNROLL
      for (int line = first; line < output.lines; line += kDown, to += kDown * output.stride) {
        Output::Store(to, T::LoadLds(reinterpret_cast<const Run*>(scratch + Lines::Offset(line, at * Lines::kSize))));
      }
    }
  }
};

}  // namespace quilt::detail
