// WidenWeights dequantizes weights of any format to 16 bits. The gradient of a product's A then goes through them as
// through any others, since its sum runs along their N, which their scales and their packing do not allow.
#pragma once

#include "quilt/moe/row_grid.hpp"

namespace quilt {

// Element (g, n, k) of a table is at g * group + n * row + k * along. A stride may be 0.
struct TableStrides {
  std::int64_t group = 0;
  std::int64_t row = 0;
  std::int64_t along = 0;
};

struct WidenArgs {
  const void* values = nullptr;  // K is contiguous, and four-bit rows are padded to whole words
  void* to = nullptr;            // packed [groups, rows, columns]
  DataType type = DataType::kInt4;
  std::int64_t groups = 0;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  TableStrides value_strides{};  // in bytes; `along` is not used
  const void* scales = nullptr;
  ScaleBlock block{};  // its K is a multiple of 8
  TableStrides scale_strides{};
  const std::int8_t* zero_points = nullptr;  // these lie as the scales do
  const float* factors = nullptr;            // as a stack's bg_ptr
  const std::int32_t* order = nullptr;       // as ExpertWeights has it; `values` then has order_length columns
  std::int64_t order_length = 0;
};

namespace detail {

template <class T>
QUILT_DEVICE float LoadScale(const void* scales, DataType type, std::int64_t index) {
  if (type == DataType::kFloat32) return T::LoadGlobal(static_cast<const float*>(scales) + index);
  if (type == DataType::kFp16) return T::Widen(T::LoadGlobal(static_cast<const Fp16*>(scales) + index));
  if (type == DataType::kBf16) return RowRun<T, Bf16>::Widen(T::LoadGlobal(static_cast<const Bf16*>(scales) + index));
  const std::uint8_t byte = T::LoadGlobal(static_cast<const std::uint8_t*>(scales) + index);
  return type == DataType::kE8m0 ? static_cast<float>(E8m0{byte}) : static_cast<float>(std::bit_cast<Fp8Ocp>(byte));
}

template <class T>
QUILT_DEVICE Floats LoadCodes(const std::uint8_t* row, DataType type, int column, int count) {
  if (IsFourBit(type)) {
    const std::uint32_t codes = T::LoadGlobal(reinterpret_cast<const std::uint32_t*>(row) + column / kRunLength);
    Floats values;
    QUILT_UNROLL
    for (int i = 0; i < kRunLength; ++i) values[i] = DecodeNibble(type, codes >> 4 * i & 0xF);
    return values;
  }
  const auto bytes = RowRun<T, std::uint8_t>::Load(row + column, count);
  return RowRun<T, Fp16>::Widen(type == DataType::kInt8     ? Decode<T, DataType::kInt8, DataType::kFp16>(bytes)
                                : type == DataType::kFp8Ocp ? Decode<T, DataType::kFp8Ocp, DataType::kFp16>(bytes)
                                                            : Decode<T, DataType::kFp8Fnuz, DataType::kFp16>(bytes));
}

template <class T, class Element>
QUILT_GLOBAL(kRowThreads)
void WidenKernel(const WidenArgs args) {
  QUILT_ORDERED_MATH
  if constexpr (T::kCompiling) {
    constexpr int kRuns = 4;
    const int depth = static_cast<int>(args.order != nullptr ? args.order_length : args.columns);
    RowGrid<kRuns>::ForEach<T>(T::WorkgroupId(), args.groups * args.rows, depth, [&](int line, int first) QUILT_LAMBDA {
      const int group = line / static_cast<int>(args.rows);
      const int row = line % static_cast<int>(args.rows);
      const auto* const from = static_cast<const std::uint8_t*>(args.values) + group * args.value_strides.group +
                               row * args.value_strides.row;
      Element* const to = static_cast<Element*>(args.to) + line * args.columns;
      const float factor = args.factors != nullptr ? T::LoadGlobal(args.factors + line) : 1;
      for (int column = first; column < Min(first + kRuns * kQuantizedBlock, depth); column += kQuantizedBlock) {
        const TableStrides& strides = args.scale_strides;
        const std::int64_t index =
            group * strides.group + row / args.block.rows * strides.row + column / args.block.k * strides.along;
        const float scale = LoadScale<T>(args.scales, args.block.type, index) * factor;
        const auto zero_point =
            static_cast<float>(args.zero_points != nullptr ? T::LoadGlobal(args.zero_points + index) : 0);
        Floats values = LoadCodes<T>(from, args.type, column, depth - column);
        QUILT_UNROLL
        for (float& value : values) value = (value - zero_point) * scale;
        const auto words = RowRun<T, Element>::Round(values);
        if (args.order == nullptr) RowRun<T, Element>::Store(to + column, depth - column, words);
        QUILT_UNROLL
        for (int i = 0; i < kRunLength; ++i) {
          const int k = args.order != nullptr && column + i < depth
                            ? T::LoadGlobal(args.order + group * args.order_length + column + i)
                            : -1;
          if (k >= 0 && k < args.columns) T::StoreGlobal(to + k, std::bit_cast<Array<Element, kRunLength>>(words)[i]);
        }
      }
    });
  }
}

}  // namespace detail

// `Element` is Bf16 or Fp16. Weights are e4m3, int8, int4 or fp4, and each is rounded once.
template <Target T, class Element>
Status WidenWeights(const WidenArgs& args, typename T::Stream stream = {}) {
  using enum DataType;
  static_assert(sizeof(Element) == 2, "WidenWeights makes Bf16 or Fp16");
  const ScaleBlock block = args.block;
  const std::int64_t depth = args.order != nullptr ? args.order_length : args.columns;
  QUILT_TRY(detail::CheckRange("groups", args.groups, 0, kMaxGroups));
  QUILT_TRY(detail::CheckRange("rows", args.rows, 0, kMaxExtent));
  QUILT_TRY(detail::CheckRange("columns", args.columns, 0, kMaxExtent));
  QUILT_TRY(detail::CheckRange("groups times rows", args.groups * args.rows, 0, kMaxExtent));
  QUILT_TRY(detail::CheckRowGrid(args.groups * args.rows, depth));
  if (!detail::IsFourBit(args.type) && args.type != kInt8 && args.type != kFp8Ocp && args.type != kFp8Fnuz)
    return detail::Unsupported("type (", NameOf(args.type), ") is not e4m3, int8, int4 or fp4");
  if (block.rows <= 0 || block.k <= 0 || block.k % 8 != 0 ||
      (!detail::IsWideFloat(block.type) && block.type != kE8m0 && block.type != kFp8Ocp))
    return detail::Invalid("block must span some rows and a multiple of 8 along K, and have a type of scale");
  if (args.groups * args.rows * args.columns == 0) return {};

  typename T::Permit permit;
  const auto check = [&](std::string_view name, const void* data, TableStrides strides, std::int64_t rows,
                         std::int64_t along, int size) {
    for (const auto& [stride, count] :
         {std::pair(strides.group, args.groups), {strides.row, rows}, {strides.along, along}}) {
      if (stride < 0 || detail::SpansTooMuch(count, stride, size))
        return detail::Invalid("a stride of ", name, " (", stride, ") is negative or too large");
    }
    permit.Add(data,
               ((args.groups - 1) * strides.group + (rows - 1) * strides.row + (along - 1) * strides.along + 1) * size);
    return detail::CheckPointer(name, data, size);
  };
  const int word = detail::IsFourBit(args.type) ? 4 : 1;
  const TableStrides& bytes = args.value_strides;
  if ((bytes.group | bytes.row) % word != 0)
    return detail::Unsupported("rows of four-bit values must start on whole words");
  QUILT_TRY(check("values", args.values, {bytes.group / word, bytes.row / word, 1}, args.rows,
                  detail::CeilDiv(detail::BytesOf(args.type, depth), word), word));
  const std::int64_t across = detail::CeilDiv(args.rows, block.rows);
  QUILT_TRY(
      check("scales", args.scales, args.scale_strides, across, detail::CeilDiv(depth, block.k), SizeOf(block.type)));
  if (args.zero_points != nullptr)
    QUILT_TRY(check("zero_points", args.zero_points, args.scale_strides, across, detail::CeilDiv(depth, block.k), 1));
  if (args.factors != nullptr) QUILT_TRY(detail::CheckTable("factors", args.factors, args.groups * args.rows, permit));
  if (args.order != nullptr) QUILT_TRY(detail::CheckTable("order", args.order, args.groups * depth, permit));
  QUILT_TRY(detail::CheckTable("to", static_cast<Element*>(args.to), args.groups * args.rows * args.columns, permit));
  return detail::SmallLaunch<T>{stream, 0}(detail::WidenKernel<T, Element>,
                                           detail::RowGrid<4>::Workgroups(args.groups * args.rows, depth),
                                           detail::kRowThreads, args);
}

}  // namespace quilt
