// Matrix instructions read 8-bit floats only along K, so FP8 training keeps transposed copies. These two functions make
// them, with the blocks of DeepSeek-V3's recipe, in one pass over a 16-bit matrix.
#pragma once

#include "quilt/moe/row_grid.hpp"
#include "quilt/tile/quantized_run.hpp"

namespace quilt {

// Each group's rows become a stretch of the columns of `to`, which zeros pad to a multiple of 128.
template <class From, class To>
struct QuantizeColumnsArgs {
  const From* from = nullptr;  // rows x columns
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t stride_from = 0;
  std::int64_t groups = 0;
  const std::int32_t* offsets = nullptr;         // where each group's rows end
  const std::int32_t* padded_offsets = nullptr;  // where its stretch ends
  std::int64_t length = 0;                       // a multiple of 128; rows plus 127 for each group is always enough
  To* to = nullptr;                              // packed, columns x length
  float* scales = nullptr;                       // packed, columns x (length / 128)
};

// Each matrix gets a scale for each 128 x 128, and both copies share it.
template <class From, class To>
struct QuantizeBlocksArgs {
  const From* from = nullptr;  // packed, groups x rows x columns
  std::int64_t groups = 0;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  To* to = nullptr;          // as `from`
  To* transposed = nullptr;  // packed, groups x columns x rows
  float* scales = nullptr;   // packed, groups x ceil(rows / 128) x ceil(columns / 128)
};

namespace detail {

// A workgroup holds 128 x 128, and a thread 8 x 8 of that. Sixteen neighbouring lanes share their columns.
template <class T, class From>
class SquareTile {
 public:
  QUILT_DEVICE static int Row() { return T::ThreadId() % 16 * kRunLength; }
  QUILT_DEVICE static int Column() { return T::ThreadId() / 16 * kRunLength; }

  // Zeros follow the `rows` and `columns` that there are.
  QUILT_DEVICE SquareTile(const From* corner, std::int64_t stride, int rows, int columns) {
    QUILT_UNROLL
    for (int i = 0; i < kRunLength; ++i)
      words_[i] =
          RowRun<T, From>::Load(corner + (Row() + i) * stride + Column(), Row() + i < rows ? columns - Column() : 0);
  }

  QUILT_DEVICE Floats Across(int row) const { return RowRun<T, From>::Widen(words_[row]); }
  QUILT_DEVICE Floats Down(int column) const {
    Floats values;
    QUILT_UNROLL
    for (int i = 0; i < kRunLength; ++i) values[i] = Across(i)[column];
    return values;
  }

 private:
  Array<typename RowRun<T, From>::Words, kRunLength> words_;
};

template <class T, class From, class To>
QUILT_GLOBAL(kRowThreads)
void QuantizeColumnsKernel(const QuantizeColumnsArgs<From, To> args) {
  if constexpr (T::kCompiling) {
    using Tile = SquareTile<T, From>;
    const int across = static_cast<int>(CeilDiv(args.columns, kQuantizedBlock));
    const int blocks = static_cast<int>(args.length / kQuantizedBlock);
    const auto before = [](const std::int32_t* ends, int group)
                            QUILT_LAMBDA { return group == 0 ? 0 : T::LoadGlobal(ends + group - 1); };
    for (int id = T::WorkgroupId(); id < across * blocks; id += T::WorkgroupCount()) {
      const int place = id / across * kQuantizedBlock;
      const int column = id % across * kQuantizedBlock;
      int group = 0;
      for (int end = static_cast<int>(args.groups); group < end;) {
        const int middle = (group + end) / 2;
        place < T::LoadGlobal(args.padded_offsets + middle) ? end = middle : group = middle + 1;
      }
      if (group == args.groups) return;
      // The clamps keep accesses in bounds whatever the offsets are.
      const std::int64_t row =
          Max<std::int64_t>(std::int64_t{before(args.offsets, group)} + place - before(args.padded_offsets, group), 0);
      const std::int64_t rows = Min<std::int64_t>(T::LoadGlobal(args.offsets + group), args.rows) - row;
      const int columns = static_cast<int>(args.columns) - column;
      const Tile tile(args.from + row * args.stride_from + column, args.stride_from,
                      static_cast<int>(Max<std::int64_t>(rows, 0)), columns);
      QUILT_UNROLL
      for (int j = 0; j < kRunLength; ++j) {
        const std::int64_t line = column + Tile::Column() + j;
        QuantizedRun<T, To>(tile.Down(j))
            .Store(args.to + line * args.length, args.scales + line * blocks, place + Tile::Row(),
                   line < args.columns ? kRunLength : 0);
      }
    }
  }
}

template <class T, class From, class To>
QUILT_GLOBAL(kRowThreads)
void QuantizeBlocksKernel(const QuantizeBlocksArgs<From, To> args) {
  if constexpr (T::kCompiling) {
    using Tile = SquareTile<T, From>;
    using Quantized = QuantizedRun<T, To>;
    auto& of_columns = T::template Lds<Array<float, kRowThreads / 16>>();
    const int across = static_cast<int>(CeilDiv(args.columns, kQuantizedBlock));
    const int down = static_cast<int>(CeilDiv(args.rows, kQuantizedBlock));
    for (int id = T::WorkgroupId(); id < args.groups * down * across; id += T::WorkgroupCount()) {
      const std::int64_t start = id / across / down * args.rows * args.columns;
      const int row = id / across % down * kQuantizedBlock;
      const int column = id % across * kQuantizedBlock;
      const int rows = static_cast<int>(args.rows) - row;
      const int columns = static_cast<int>(args.columns) - column;
      const Tile tile(args.from + start + row * args.columns + column, args.columns, rows, columns);
      Floats sizes{};
      QUILT_UNROLL
      for (int i = 0; i < kRunLength * kRunLength; ++i)
        sizes[i % kRunLength] = T::LargerSize(sizes[i % kRunLength], tile.Across(i / kRunLength)[i % kRunLength]);
      FixedScale fixed{true, Quantized(sizes).scale()};
      T::SyncWorkgroup();
      if (Tile::Row() == 0) T::StoreLds(&of_columns[Tile::Column() / kRunLength], fixed.scale);
      T::SyncWorkgroup();
      for (const float& other : of_columns) fixed.scale = T::LargerSize(fixed.scale, T::LoadLds(&other));
      if (T::ThreadId() == 0) T::StoreGlobal(args.scales + id, fixed.scale);
      QUILT_UNROLL
      for (int i = 0; i < kRunLength; ++i) {
        RowRun<T, To>::Store(args.to + start + (row + Tile::Row() + i) * args.columns + column + Tile::Column(),
                             Tile::Row() + i < rows ? columns - Tile::Column() : 0,
                             Quantized(tile.Across(i), fixed).words());
        RowRun<T, To>::Store(args.transposed + start + (column + Tile::Column() + i) * args.rows + row + Tile::Row(),
                             Tile::Column() + i < columns ? rows - Tile::Row() : 0,
                             Quantized(tile.Down(i), fixed).words());
      }
    }
  }
}

inline Status CountSquares(std::int64_t groups, std::int64_t rows, std::int64_t columns, std::int64_t& squares) {
  QUILT_TRY(CheckRange("groups", groups, 0, kMaxGroups));
  QUILT_TRY(CheckRange("rows", rows, 0, kMaxExtent));
  QUILT_TRY(CheckRange("columns", columns, 0, kMaxExtent));
  squares = Min(CeilDiv(rows, kQuantizedBlock) * CeilDiv(columns, kQuantizedBlock), kMaxTiles + 1) * groups;
  return CheckRange("the number of blocks", squares, 0, kMaxTiles);
}

}  // namespace detail

// `From` is Bf16 or Fp16, and `To` an 8-bit float. The result is an operand of a RaggedGemm with `padded_offsets`.
template <Target T, class From, class To>
Status QuantizeColumns(QuantizeColumnsArgs<From, To> args, typename T::Stream stream = {}) {
  std::int64_t squares = 0;
  QUILT_TRY(detail::CheckRange("groups", args.groups, 0, kMaxGroups));
  QUILT_TRY(detail::CheckRange("rows", args.rows, 0, kMaxExtent));
  QUILT_TRY(detail::CountSquares(1, args.length, args.columns, squares));
  if (args.length % detail::kQuantizedBlock != 0)
    return detail::Invalid("length (", args.length, ") is not a multiple of 128");
  typename T::Permit permit;
  QUILT_TRY(detail::CheckRows("from", args.from, args.rows, args.columns, args.stride_from, permit));
  QUILT_TRY(detail::CheckTable("offsets", args.offsets, args.groups, permit));
  QUILT_TRY(detail::CheckTable("padded_offsets", args.padded_offsets, args.groups, permit));
  QUILT_TRY(detail::CheckTable("to", args.to, args.columns * args.length, permit));
  QUILT_TRY(detail::CheckTable("scales", args.scales, args.columns * args.length / detail::kQuantizedBlock, permit));
  return detail::SmallLaunch<T>{stream, 0}(detail::QuantizeColumnsKernel<T, From, To>, squares, detail::kRowThreads,
                                           args);
}

template <Target T, class From, class To>
Status QuantizeBlocks(const QuantizeBlocksArgs<From, To>& args, typename T::Stream stream = {}) {
  std::int64_t squares = 0;
  QUILT_TRY(detail::CountSquares(args.groups, args.rows, args.columns, squares));
  const std::int64_t elements = args.groups * args.rows * args.columns;
  typename T::Permit permit;
  QUILT_TRY(detail::CheckTable("from", args.from, elements, permit));
  QUILT_TRY(detail::CheckTable("to", args.to, elements, permit));
  QUILT_TRY(detail::CheckTable("transposed", args.transposed, elements, permit));
  QUILT_TRY(detail::CheckTable("scales", args.scales, squares, permit));
  return detail::SmallLaunch<T>{stream, 0}(detail::QuantizeBlocksKernel<T, From, To>, squares, detail::kRowThreads,
                                           args);
}

}  // namespace quilt
