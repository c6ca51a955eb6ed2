// These types give the sizes and layouts of matrices and tiles.
#pragma once

#include <cstdint>

namespace quilt {

enum class Layout : std::uint8_t { kRowMajor, kColumnMajor };

// An Extent has the three sizes of C[m, n] = A[m, k] B[k, n].
struct Extent {
  int m = 1;
  int n = 1;
  int k = 1;
};

// This says whether B takes the matrix instruction's first slot. It changes speed, never results.
enum class TransposeC : std::uint8_t { kAuto, kNo, kYes };

// A portable pipeline compiles a loop for each height from `least` up to the block's, `step` apart, and a tile takes
// the lowest that holds its rows. By default there is only the block's. WarpSpecializedPipeline always has every 16.
struct Heights {
  int least = 0;
  int step = 0;
};

struct TileShape {
  Extent block;  // the elements that a workgroup multiplies in one step
  Extent waves;  // the grid of waves that shares them; those along K add up through LDS
  TransposeC transpose_c = TransposeC::kAuto;
  int resident = 0;  // the workgroups that a compute unit must have registers for; 0 leaves it to the compiler
  Heights heights{};
};

namespace detail {

template <class Integer>
constexpr Integer CeilDiv(Integer value, int divisor) {
  return (value + divisor - 1) / divisor;
}

template <class Integer>
constexpr Integer RoundUp(Integer value, int multiple) {
  return CeilDiv(value, multiple) * multiple;
}

// Device code cannot call std::bit_ceil, for the reason that it cannot index a std::array: see Array.
constexpr unsigned BitCeil(unsigned value) {
  unsigned power = 1;
  while (power < value) power *= 2;
  return power;
}

// These take values, unlike std::min and std::max, because device code cannot refer to a static constexpr member.
template <class Integer>
constexpr Integer Min(Integer a, Integer b) {
  return b < a ? b : a;
}

template <class Integer>
constexpr Integer Max(Integer a, Integer b) {
  return a < b ? b : a;
}

}  // namespace detail
}  // namespace quilt
