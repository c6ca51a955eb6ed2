// The memory that each operand of a group covers, and the default strides that follow from it.
#pragma once

#include "quilt/problem/gemm_format.hpp"
#include "quilt/problem/packed_formats.hpp"

namespace quilt::detail {

using Group = QuantGroupedGemmHostArgs;

// `lines` runs of `length` contiguous elements, `stride` apart.
struct Footprint {
  std::string_view pointer_name;
  std::string_view name;  // as in stride_A
  const void* data;
  int element_bytes;
  std::int64_t lines;
  std::int64_t length;
  std::string_view length_name;
  std::int64_t stride;
  int alignment = element_bytes;  // of every line, in bytes

  bool Empty() const { return lines == 0 || length == 0; }
  std::int64_t Elements() const { return Empty() ? 0 : (lines - 1) * stride + length; }
  std::size_t Bytes(std::int64_t groups, std::int64_t group_stride) const {
    return (Elements() + (groups - 1) * group_stride) * element_bytes;
  }
};

enum Operand : std::uint8_t { kA, kB, kE, kAq, kBq, kBz, kEq, kBias, kIds, kWeights, kOperandCount };
using Footprints = std::array<Footprint, kOperandCount>;
using GroupStrides = std::array<std::int64_t, kOperandCount>;

constexpr std::int64_t ScalesAlongK(const ScaleBlock& block, std::int64_t k) {
  if (!block.Exists()) return 0;
  return block.VariesAlongK() ? CeilDiv(k, block.k) : 1;
}

// Whether the scales that follow each other along K are adjacent. With only one of them, they are.
constexpr bool ScalesRunAlongK(const ScaleBlock& block, Layout layout, Operand operand) {
  return !block.VariesAlongK() || (layout == Layout::kRowMajor) == (operand == kAq);
}

constexpr ScaleBlock BScaleBlock(const GemmFormat& format, const Group& group) {
  return group.block_BQ.Exists() ? group.block_BQ : format.quant.b;
}

// Requantized results share a scale among this many columns.
inline constexpr int kQuantizedBlock = 128;

constexpr bool SharesRows(const StackedGemmHostArgs& stack) {
  return stack.offsets != nullptr || stack.blocks.groups != nullptr;
}

// The rows that a group's ids can name, if this many name each; or else the group's own.
constexpr std::int64_t NamedRows(const Group& group, std::int64_t per_row) {
  return per_row == 0 || group.M == 0 ? group.M : CeilDiv(group.ids.count, static_cast<int>(per_row));
}

// How many units of `unit` columns a gated B has. Gates and ups have their own, unless they alternate.
constexpr std::int64_t GatedUnits(const Group& group, int unit) {
  if (unit == ScaleBlock::kWhole) return 2;
  const int sides = group.fusion.interleaved ? 1 : 2;
  return sides * (CeilDiv(group.N / sides, unit) - group.fusion.skip_N / sides / unit);
}

// The sizes must be within their limits.
inline Footprints FootprintsOf(const GemmFormat& format, const Group& group) {
  const GemmOptions& options = format.options;
  struct Side {
    std::int64_t size;
    std::string_view name;
  };
  const auto make = [](std::string_view pointer_name, std::string_view name, const void* data, DataType type,
                       std::int64_t stride, bool by_rows, Side rows, Side columns) {
    const Side line = by_rows ? columns : rows;
    return Footprint{pointer_name,
                     name,
                     data,
                     SizeOf(type),
                     by_rows ? rows.size : columns.size,
                     line.size,
                     line.name,
                     stride != 0 ? stride : line.size};
  };
  const auto scales = [&](std::string_view pointer_name, std::string_view name, const void* data,
                          const ScaleBlock& block, std::int64_t stride, bool along_k, std::int64_t rows) {
    // With K = 0 no scale is read.
    const std::int64_t across = !block.Exists() || group.K == 0 ? 0
                                : options.gated && name == "BQ" ? GatedUnits(group, block.rows)
                                                                : CeilDiv(rows, block.rows);
    return make(pointer_name, name, data, block.type, stride, along_k, {across, "the number of scales across K"},
                {ScalesAlongK(block, group.K), "the number of scales along K"});
  };

  const auto vector = [&](std::string_view pointer_name, const void* data, DataType type, std::int64_t length) {
    return make(pointer_name, pointer_name, data, type, 0, true, {data != nullptr ? 1 : 0, ""}, {length, ""});
  };
  const Fusion& fusion = group.fusion;
  const Side a_m{NamedRows(group, options.gather_a ? group.ids.per_row_A : 0), "M"};
  const Side e_m{NamedRows(group, group.ids.per_row_E), "M"};
  const Side n{group.N - fusion.skip_N, "N"};
  const Side e_n = options.gated ? Side{group.N / 2, "N / 2"} : n;
  const auto k = [&](DataType type, std::int64_t skipped = 0) {
    return IsFourBit(type) ? Side{BytesOf(type, group.K), "the bytes of K"} : Side{group.K - skipped, "K"};
  };
  const Side a_k = options.sparse_a ? Side{SparseFormat::RowElements(group.K), "the compressed K"} : k(format.a);
  const Side b_k = options.preshuffled_b ? Side{RoundUp(group.K, kChunkBytes / SizeOf(format.b)), "the padded K"}
                                         : k(format.b, group.skip_K);
  const ScaleBlock b_block = BScaleBlock(format, group);
  const ScaleBlock zero_block{group.bz_ptr != nullptr ? b_block.rows : 0, b_block.k, DataType::kInt8};
  const bool b_along_k = ScalesRunAlongK(b_block, group.layout_BQ, kBq);
  const Side b_n = options.preshuffled_b ? Side{RoundUp(group.N, PreshuffledFormat::kPanel), "the padded N"} : n;
  Footprints footprints = {
      make("a_ptr", "A", group.a_ptr, format.a, group.stride_A, options.a_layout == Layout::kRowMajor, a_m, a_k),
      make("b_ptr", "B", group.b_ptr, format.b, group.stride_B, options.b_layout == Layout::kRowMajor, b_k, b_n),
      make("e_ptr", "E", group.e_ptr, format.c, group.stride_E, options.c_layout == Layout::kRowMajor, e_m, e_n),
      scales("aq_ptr", "AQ", group.aq_ptr, format.quant.a, group.stride_AQ,
             ScalesRunAlongK(format.quant.a, group.layout_AQ, kAq), a_m.size),
      scales("bq_ptr", "BQ", group.bq_ptr, b_block, group.stride_BQ, b_along_k, group.N),
      scales("bz_ptr", "BQ", group.bz_ptr, zero_block, group.stride_BQ, b_along_k, group.N),
      make("fusion.eq_ptr", "EQ", fusion.eq_ptr, DataType::kFloat32, fusion.stride_EQ, true, e_m,
           {IsFloat8(format.c) ? CeilDiv(e_n.size, kQuantizedBlock) : 0, "the number of scales along N"}),
      vector("fusion.bias_ptr", fusion.bias_ptr, format.bias, n.size),
      vector("ids.ptr", group.ids.ptr, DataType::kInt32, group.M),
      vector("fusion.weights_ptr", fusion.weights_ptr, DataType::kFloat32,
             NamedRows(group, group.ids.ptr != nullptr ? 1 : 0))};
  if (options.sparse_a) footprints[kA].alignment = kChunkBytes;
  if (options.preshuffled_b) footprints[kB].alignment = kChunkBytes;
  return footprints;
}

inline std::array<std::optional<std::int64_t>, kOperandCount> GivenGroupStrides(const StackedGemmHostArgs& stack) {
  return {stack.group_stride_A,  stack.group_stride_B,  stack.group_stride_E,
          stack.group_stride_AQ, stack.group_stride_BQ, stack.group_stride_BQ};
}

// In elements. Group 0's strides must be valid.
inline GroupStrides GroupStridesOf(const GemmFormat& format, const StackedGemmHostArgs& stack) {
  const Footprints footprints = FootprintsOf(format, stack.gemm);
  GroupStrides strides{};
  const RowIds& ids = stack.gemm.ids;
  for (int operand = 0; operand < kOperandCount; ++operand) {
    const Footprint& footprint = footprints[operand];
    const bool has_rows = operand != kB && operand != kBq && operand != kBz && operand != kBias;
    const bool named = ((operand == kA || operand == kAq) && format.options.gather_a) ||
                       ((operand == kE || operand == kEq) && ids.per_row_E != 0) ||
                       (operand == kWeights && ids.ptr != nullptr);
    const bool shared = named || (has_rows && SharesRows(stack));
    if (footprint.Empty() || stack.group_count == 1) continue;
    strides[operand] = GivenGroupStrides(stack)[operand].value_or(shared ? 0 : footprint.lines * footprint.stride);
  }
  return strides;
}

// The same group, with the packed stride wherever it has 0, and with block_BQ said.
inline Group WithDefaultStrides(const GemmFormat& format, Group group) {
  const Footprints footprints = FootprintsOf(format, group);
  group.stride_A = footprints[kA].stride;
  group.stride_B = footprints[kB].stride;
  group.stride_E = footprints[kE].stride;
  group.stride_AQ = footprints[kAq].stride;
  group.stride_BQ = footprints[kBq].stride;
  group.fusion.stride_EQ = footprints[kEq].stride;
  group.block_BQ = BScaleBlock(format, group);
  return group;
}

}  // namespace quilt::detail
