// A Footprint is the memory that one operand of a group covers. The default strides follow from it.
#pragma once

#include "quilt/problem/gemm_problem.hpp"
#include "quilt/problem/packed_formats.hpp"

namespace quilt::detail {

using Group = QuantGroupedGemmHostArgs;
using GroupList = std::span<const Group>;

// It has `lines` runs of `length` contiguous elements, `stride` apart.
struct Footprint {
  std::string_view pointer_name;
  std::string_view name;  // as in stride_A
  const void* data;
  int element_bytes;
  std::int64_t lines;
  std::int64_t length;
  const char* length_name;
  std::int64_t stride;
  int alignment = element_bytes;  // of every line, in bytes

  bool Empty() const { return lines == 0 || length == 0; }
  std::int64_t Elements() const { return Empty() ? 0 : (lines - 1) * stride + length; }
  std::size_t Bytes(std::int64_t groups, std::int64_t group_stride) const {
    return (Elements() + (groups - 1) * group_stride) * element_bytes;
  }
};

enum Operand : std::uint8_t { kA, kB, kE, kAq, kBq, kBz, kEq, kBias, kIds, kWeights, kBg, kPre, kFixed, kOperandCount };
using Footprints = std::array<Footprint, kOperandCount>;
using GroupStrides = Array<std::int64_t, kOperandCount>;

constexpr std::int64_t ScalesAlongK(const ScaleBlock& block, std::int64_t k) {
  if (!block.Exists()) return 0;
  return block.VariesAlongK() ? CeilDiv(k, block.k) : 1;
}

// Returns whether the scales that follow each other along K are adjacent. With only one of them, they are.
constexpr bool ScalesRunAlongK(const ScaleBlock& block, Layout layout, Operand operand) {
  return !block.VariesAlongK() || (layout == Layout::kRowMajor) == (operand == kAq);
}

constexpr ScaleBlock BScaleBlock(const GemmFormat& format, const Group& group) {
  return format.zero_points && group.block_BQ.Exists() ? group.block_BQ : format.quant.b;
}

constexpr bool SharesRows(const StackedGemmHostArgs& stack) {
  return (stack.offsets != nullptr && !stack.ragged_k) || stack.blocks.groups != nullptr;
}

// Returns how many rows a group's ids can name, with `per_row` ids to a row. With 0, it returns the group's own rows.
constexpr std::int64_t NamedRows(const Group& group, std::int64_t per_row) {
  return per_row == 0 || group.M == 0 ? group.M : CeilDiv(group.ids.count, static_cast<int>(per_row));
}

// Returns how many units of `unit` columns a gated B has. Gates and ups have their own, unless they alternate.
constexpr std::int64_t GatedUnits(const Group& group, int unit) {
  if (unit == ScaleBlock::kWhole) return 2;
  const int halvings = group.fusion.interleaved ? 0 : 1;
  return (CeilDiv(group.N >> halvings, unit) - (group.fusion.skip_N >> halvings) / unit) << halvings;
}

// Messages call a size by its name.
struct Side {
  std::int64_t size;
  const char* name;
};

struct Sides {
  Side lines;
  Side length;
};

// The group's sizes must be within their limits. Kernels call this too, with a constant format and operand.
QUILT_LAMBDA constexpr Sides SidesOf(const GemmFormat& format, const Group& group, Operand operand) {
  const GemmOptions& options = format.options;
  const auto oriented = [](bool by_rows, Side rows, Side columns)
                            QUILT_LAMBDA { return by_rows ? Sides{rows, columns} : Sides{columns, rows}; };
  const auto depth = [&](DataType type, std::int64_t skipped) QUILT_LAMBDA {
    return IsFourBit(type) ? Side{BytesOf(type, group.K), "the bytes of K"} : Side{group.K - skipped, "K"};
  };
  const auto scales = [&](ScaleBlock block, Layout layout, std::int64_t rows) QUILT_LAMBDA {
    // With K = 0 no scale is read.
    const std::int64_t across = !block.Exists() || group.K == 0   ? 0
                                : options.gated && operand != kAq ? GatedUnits(group, block.rows)
                                                                  : CeilDiv(rows, block.rows);
    return oriented(ScalesRunAlongK(block, layout, operand), {across, "the number of scales across K"},
                    {ScalesAlongK(block, group.K), "the number of scales along K"});
  };
  const auto vector = [](const void* data, std::int64_t length)
                          QUILT_LAMBDA { return Sides{{data != nullptr ? 1 : 0, ""}, {length, ""}}; };
  const Side a_m{NamedRows(group, options.gather_a ? group.ids.per_row_A : 0), "M"};
  const Side e_m{NamedRows(group, format.fused ? group.ids.per_row_E : 0), "M"};
  const Side n{group.N - group.fusion.skip_N, "N"};
  const Side e_n = options.gated ? Side{group.N / 2, "N / 2"} : n;
  switch (operand) {
    case kA:
      return oriented(
          options.a_layout == Layout::kRowMajor, a_m,
          options.sparse_a ? Side{SparseFormat::RowElements(group.K), "the compressed K"} : depth(format.a, 0));
    case kB:
      if (!options.preshuffled_b)
        return oriented(options.b_layout == Layout::kRowMajor, depth(format.b, group.skip_K), n);
      return {{RoundUp(n.size, PreshuffledFormat::kPanel), "the padded N"},
              {RoundUp(group.K, kChunkBytes / SizeOf(format.b)), "the padded K"}};
    case kE:
      if (IsFourBit(format.c)) return {e_m, {BytesOf(format.c, e_n.size), "the bytes of a row"}};
      return oriented(options.c_layout == Layout::kRowMajor, e_m, e_n);
    case kAq: return scales(format.quant.a, group.layout_AQ, a_m.size);
    case kBq: return scales(BScaleBlock(format, group), group.layout_BQ, group.N);
    case kBz:
      return scales(group.bz_ptr != nullptr ? BScaleBlock(format, group) : ScaleBlock{}, group.layout_BQ, group.N);
    case kEq: return {e_m, {ScalesAlongK(format.c_scales, e_n.size), "the number of scales along N"}};
    case kBias: return vector(group.fusion.bias_ptr, n.size);
    case kBg: return vector(group.bg_ptr, n.size);
    case kPre:
      return {{group.fusion.pre_ptr == nullptr ? 0 : NamedRows(group, group.ids.ptr != nullptr ? 1 : 0), "M"}, n};
    case kFixed: return vector(group.fusion.fixed_EQ, 1);
    case kIds: return vector(group.ids.ptr, group.M);
    default: return vector(group.fusion.weights_ptr, NamedRows(group, group.ids.ptr != nullptr ? 1 : 0));
  }
}

inline Footprints FootprintsOf(const GemmFormat& format, const Group& group) {
  const auto make = [&](Operand operand, std::string_view pointer_name, std::string_view name, const void* data,
                        DataType type, std::int64_t stride = 0) {
    const auto [lines, length] = SidesOf(format, group, operand);
    return Footprint{pointer_name, name,        data,        SizeOf(type),
                     lines.size,   length.size, length.name, stride != 0 ? stride : length.size};
  };
  const Fusion& fusion = group.fusion;
  Footprints footprints = {make(kA, "a_ptr", "A", group.a_ptr, format.a, group.stride_A),
                           make(kB, "b_ptr", "B", group.b_ptr, format.b, group.stride_B),
                           make(kE, "e_ptr", "E", group.e_ptr, format.c, group.stride_E),
                           make(kAq, "aq_ptr", "AQ", group.aq_ptr, format.quant.a.type, group.stride_AQ),
                           make(kBq, "bq_ptr", "BQ", group.bq_ptr, BScaleBlock(format, group).type, group.stride_BQ),
                           make(kBz, "bz_ptr", "BQ", group.bz_ptr, DataType::kInt8, group.stride_BQ),
                           make(kEq, "fusion.eq_ptr", "EQ", fusion.eq_ptr, format.c_scales.type, fusion.stride_EQ),
                           make(kBias, "fusion.bias_ptr", "", fusion.bias_ptr, format.bias),
                           make(kIds, "ids.ptr", "", group.ids.ptr, DataType::kInt32),
                           make(kWeights, "fusion.weights_ptr", "", fusion.weights_ptr, DataType::kFloat32),
                           make(kBg, "bg_ptr", "", group.bg_ptr, DataType::kFloat32),
                           make(kPre, "fusion.pre_ptr", "pre", fusion.pre_ptr, format.staged, fusion.stride_pre),
                           make(kFixed, "fusion.fixed_EQ", "", fusion.fixed_EQ, DataType::kFloat32)};
  if (format.options.sparse_a) footprints[kA].alignment = kChunkBytes;
  if (format.options.preshuffled_b) footprints[kB].alignment = kChunkBytes;
  return footprints;
}

inline std::array<std::optional<std::int64_t>, kOperandCount> GivenGroupStrides(const StackedGemmHostArgs& stack) {
  return {stack.group_stride_A,  stack.group_stride_B,  stack.group_stride_E,
          stack.group_stride_AQ, stack.group_stride_BQ, stack.group_stride_BQ};
}

// The strides count elements. Group 0's strides must be valid.
inline GroupStrides GroupStridesOf(const GemmFormat& format, const StackedGemmHostArgs& stack) {
  const Footprints footprints = FootprintsOf(format, stack.gemm);
  GroupStrides strides{};
  const RowIds& ids = stack.gemm.ids;
  for (int operand = 0; operand < kOperandCount; ++operand) {
    const Footprint& footprint = footprints[operand];
    const bool has_rows = operand != kB && operand != kBq && operand != kBz && operand != kBias && operand != kBg;
    const bool named = ((operand == kA || operand == kAq) && format.options.gather_a) ||
                       ((operand == kE || operand == kEq) && ids.per_row_E != 0) ||
                       ((operand == kWeights || operand == kPre) && ids.ptr != nullptr);
    const bool along_k = operand == kA || operand == kB || operand == kAq || operand == kBq;
    const bool shared = named || operand == kFixed || (has_rows && SharesRows(stack)) || (along_k && stack.ragged_k);
    if (footprint.Empty() || stack.group_count == 1) continue;
    strides[operand] = GivenGroupStrides(stack)[operand].value_or(shared ? 0 : footprint.lines * footprint.stride);
  }
  return strides;
}

// Returns the group with the packed stride wherever it has 0, and with block_BQ filled in.
QUILT_LAMBDA constexpr Group WithDefaultStrides(const GemmFormat& format, Group group) {
  const auto fill = [&](std::int64_t& stride, Operand operand) QUILT_LAMBDA {
    if (stride == 0) stride = SidesOf(format, group, operand).length.size;
  };
  fill(group.stride_A, kA);
  fill(group.stride_B, kB);
  fill(group.stride_E, kE);
  fill(group.stride_AQ, kAq);
  fill(group.stride_BQ, kBq);
  fill(group.fusion.stride_EQ, kEq);
  fill(group.fusion.stride_pre, kPre);
  group.block_BQ = BScaleBlock(format, group);
  return group;
}

}  // namespace quilt::detail
