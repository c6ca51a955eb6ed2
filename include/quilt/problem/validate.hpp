// Arguments must meet these rules. Every refusal names the field and the rule; callers add the group.
#pragma once

#include "quilt/problem/footprint.hpp"

namespace quilt::detail {

// Returns the first refusal, with its group's number.
template <class Check>
Status CheckEach(GroupList groups, Check check) {
  for (std::size_t g = 0; g < groups.size(); ++g) {
    if (const Status status = check(groups[g]); !status)
      return {status.code(), Concat("group ", g, ": ", status.message())};
  }
  return {};
}

inline Status CheckRange(std::string_view field, std::int64_t value, std::int64_t least, std::int64_t most) {
  if (value < least) return Invalid(field, " (", value, ") is less than ", least);
  if (value > most) return Invalid(field, " (", value, ") is above the limit of ", most);
  return {};
}

inline Status CheckPointer(std::string_view field, const void* pointer, std::size_t alignment) {
  if (pointer == nullptr) return Invalid(field, " is null");
  if (reinterpret_cast<std::uintptr_t>(pointer) % alignment == 0) return {};
  return Invalid(field, " is not aligned to ", alignment, " bytes");
}

// Returns whether `count` items, `stride` elements apart, stay within the limit on an operand.
inline bool SpansTooMuch(std::int64_t count, std::int64_t stride, int element_bytes) {
  return stride > kMaxOperandBytes / element_bytes / Max<std::int64_t>(count - 1, 1);
}

inline Status CheckSizes(const Group& group) {
  QUILT_TRY(CheckRange("M", group.M, 0, kMaxExtent));
  QUILT_TRY(CheckRange("N", group.N, 0, kMaxExtent));
  QUILT_TRY(CheckRange("K", group.K, 0, kMaxExtent));
  return CheckRange("k_batch", group.k_batch, 0, kMaxExtent);
}

inline Status CheckBlocks(const RowBlocks& blocks) {
  if (blocks.groups == nullptr) return {};
  QUILT_TRY(CheckRange("blocks.rows", blocks.rows, 16, kMaxBlockRows));
  if (blocks.rows % 16 != 0) return Invalid("blocks.rows (", blocks.rows, ") is not a multiple of 16");
  if (blocks.used_rows != nullptr) QUILT_TRY(CheckPointer("blocks.used_rows", blocks.used_rows, sizeof(std::int32_t)));
  return CheckPointer("blocks.groups", blocks.groups, sizeof(std::int32_t));
}

inline Status CheckFootprint(const Footprint& operand) {
  if (operand.Empty()) return {};
  QUILT_TRY(CheckPointer(operand.pointer_name, operand.data, operand.alignment));
  const auto refuse = [&](const auto&... rule) {
    return Invalid("stride_", operand.name, " (", operand.stride, ") ", rule...);
  };
  if (operand.stride < operand.length) return refuse("is less than ", operand.length_name, " (", operand.length, ")");
  if (SpansTooMuch(operand.lines, operand.stride, operand.element_bytes))
    return refuse("makes the operand span more than the limit of ", kMaxOperandBytes, " bytes");
  if (operand.stride * operand.element_bytes % operand.alignment == 0) return {};
  return refuse("does not span a multiple of ", operand.alignment, " bytes");
}

// Some pipelines need this of every row.
inline Status CheckAligned(const Footprint& operand, std::int64_t group_stride, int alignment,
                           std::string_view why = "") {
  if (operand.Empty()) return {};
  const auto refuse = [&](const auto&... field) {
    return Unsupported(field..., " is not a multiple of ", alignment, " bytes", why);
  };
  if (reinterpret_cast<std::uintptr_t>(operand.data) % alignment != 0) return refuse(operand.pointer_name);
  if (operand.stride * operand.element_bytes % alignment != 0)
    return refuse("stride_", operand.name, " (", operand.stride, ")");
  if (group_stride * operand.element_bytes % alignment == 0) return {};
  return refuse("group_stride_", operand.name, " (", group_stride, ")");
}

inline Status CheckExtras(const GemmFormat& format, const Group& group, std::int64_t group_count) {
  const int size = group.operation.size;
  if (size == 0 && format.needs_operation) return Invalid("operation is not given, and its members have no defaults");
  if (size != 0 && size != format.operation_size) return Invalid("operation is not of the epilogue's type");
  for (int i = 0; i < kMaxExtraTensors; ++i) {
    const ExtraTensor& extra = group.extras[i];
    if (format.extra_bytes[i] == 0) {
      if (extra.ptr == nullptr) continue;
      return Unsupported("extras[", i, "].ptr needs an operation that takes it");
    }
    QUILT_TRY(CheckPointer(Concat("extras[", i, "].ptr"), extra.ptr, format.extra_bytes[i]));
    for (const auto& [field, stride, count] :
         {std::tuple("stride_m", extra.stride_m, group.M), std::tuple("stride_n", extra.stride_n, group.N),
          std::tuple("stride_group", extra.stride_group, group_count)}) {
      if (stride >= 0 && !SpansTooMuch(count, stride, format.extra_bytes[i])) continue;
      return Invalid("extras[", i, "].", field, " (", stride, ") is negative or spans more than ", kMaxOperandBytes,
                     " bytes");
    }
  }
  return {};
}

inline Status CheckZeroPoints(const GemmFormat& format, const Group& group) {
  const ScaleBlock block = group.block_BQ.Exists() ? group.block_BQ : format.quant.b;
  if (!format.zero_points) {
    if (group.bz_ptr == nullptr && block == format.quant.b) return {};
    return Unsupported(group.bz_ptr != nullptr ? "bz_ptr" : "block_BQ",
                       " needs a 16-bit A, and an int4 B with float32, fp16 or bf16 scales for each column");
  }
  if (block.rows != 1 || !IsWideFloat(block.type))
    return Invalid("block_BQ must span 1 column, and be float32, fp16 or bf16");
  if (SizeOf(block.type) > SizeOf(format.quant.b.type))
    return Unsupported("block_BQ is float32, but the kernel's scales have 16 bits");
  if (block.k >= format.quant.b.k && std::has_single_bit(static_cast<unsigned>(block.k))) return {};
  return Unsupported("block_BQ.k (", block.k, ") is not a power of two times the kernel's (", format.quant.b.k, ")");
}

inline Status CheckIds(const GemmFormat& format, const RowIds& ids) {
  if (ids.ptr == nullptr && !format.options.gather_a && ids.per_row_E == 0) return {};
  QUILT_TRY(CheckPointer("ids.ptr", ids.ptr, sizeof(std::int32_t)));
  QUILT_TRY(CheckRange("ids.count", ids.count, 1, kMaxExtent));
  QUILT_TRY(CheckRange("ids.per_row_A", ids.per_row_A, 1, kMaxExtent));
  QUILT_TRY(CheckRange("ids.per_row_E", ids.per_row_E, 0, kMaxExtent));
  if (ids.per_row_A != 1 && !format.options.gather_a) return Unsupported("ids.per_row_A needs a kernel with gather_a");
  if (ids.per_row_E <= 1 || format.options.store == StoreMode::kAtomicAdd) return {};
  return Unsupported("ids.per_row_E (", ids.per_row_E,
                     ") sends several rows to one, which needs StoreMode::kAtomicAdd");
}

// `owner` is what the fields' names start with.
inline Status CheckActivation(std::string_view owner, Activation activation, const ActivationParameters& parameters) {
  if (activation > Activation::kRelu2)
    return Invalid(owner, "activation (", static_cast<int>(activation), ") is not an Activation");
  for (const auto& [name, value, has_sign] : {std::tuple("alpha", parameters.alpha, true),
                                              {"limit", parameters.limit, false},
                                              {"up_offset", parameters.up_offset, true},
                                              {"gate_cap", parameters.gate_cap, false},
                                              {"up_cap", parameters.up_cap, false}}) {
    // The bits show an infinity or a NaN whatever the compiler's flags.
    if ((std::bit_cast<std::uint32_t>(value) >> 23 & 0xFF) == 0xFF || (!has_sign && value < 0))
      return Invalid(owner, "parameters.", name, " must be finite", has_sign ? "" : " and not negative");
  }
  if (activation == Activation::kClampedSilu && parameters != ActivationParameters{})
    return Invalid("kClampedSilu has its own parameters; give yours with kSilu");
  if (activation == Activation::kSilu || parameters.alpha == 1) return {};
  return Invalid(owner, "parameters.alpha goes only with kSilu");
}

inline Status CheckFusion(const GemmFormat& format, const Group& group) {
  const GemmOptions& options = format.options;
  const Fusion& fusion = group.fusion;
  const bool plain_b = options.b_layout == Layout::kColumnMajor && !options.preshuffled_b && !IsFourBit(format.b);
  for (const auto& [field, given, possible, need] :
       {std::tuple("aq_ptr", group.aq_ptr != nullptr, format.quant.a.Exists(), "a QuantType with scales for A"),
        std::tuple("bq_ptr", group.bq_ptr != nullptr, format.quant.b.Exists(), "a QuantType with scales for B"),
        std::tuple("fusion.bias_ptr", fusion.bias_ptr != nullptr, format.fused, "FusedEpilogue"),
        std::tuple("fusion.weights_ptr", fusion.weights_ptr != nullptr, format.fused, "FusedEpilogue"),
        std::tuple("ids.per_row_E", group.ids.per_row_E != 0, format.fused, "FusedEpilogue"),
        std::tuple("fusion.eq_ptr", fusion.eq_ptr != nullptr, format.c_scales.Exists(),
                   "a FusedEpilogue that stores 8 or 4 bits"),
        std::tuple("fusion.activation", fusion.activation != Activation::kSilu, options.gated, "a gated kernel"),
        std::tuple("fusion.parameters", fusion.parameters != ActivationParameters{}, options.gated, "a gated kernel"),
        std::tuple("fusion.weigh_first", fusion.weigh_first, fusion.weights_ptr != nullptr, "fusion.weights_ptr"),
        std::tuple("fusion.interleaved", fusion.interleaved, options.gated, "a gated kernel"),
        std::tuple("fusion.skip_N", fusion.skip_N != 0, options.gated && options.b_layout == Layout::kColumnMajor,
                   "a gated kernel, with the default b_layout"),
        std::tuple("fusion.pre_ptr", fusion.pre_ptr != nullptr, options.gated && fusion.skip_N == 0,
                   "a gated kernel, and no skip_N"),
        std::tuple("fusion.fixed_EQ", fusion.fixed_EQ != nullptr,
                   format.c_scales.Exists() && format.c_scales.type == DataType::kFloat32,
                   "a FusedEpilogue that stores float32 scales"),
        std::tuple("bg_ptr", group.bg_ptr != nullptr, format.column_factors, "Nvfp4Weights"),
        std::tuple("skip_K", group.skip_K != 0, plain_b, "a B of 8 or 16 bits, in the default layout")}) {
    if (given && !possible) return Unsupported(field, " needs ", need);
  }
  QUILT_TRY(CheckActivation("fusion.", fusion.activation, fusion.parameters));
  QUILT_TRY(CheckRange("skip_K", group.skip_K, 0, Max<std::int64_t>(group.K - 1, 0)));
  QUILT_TRY(CheckRange("fusion.skip_N", fusion.skip_N, 0, group.N - 1));
  if (!options.gated || (group.N | fusion.skip_N) % 2 == 0) return {};
  return Invalid("N (", group.N, ") and fusion.skip_N (", fusion.skip_N, ") must be even, for gates and ups to pair");
}

// The sizes must have been checked. A group with no output needs no operands.
inline Status CheckOperands(const GemmFormat& format, const Group& group, std::int64_t group_count = 1) {
  if (group.M == 0 || group.N == 0) return {};
  if (format.a == DataType::kInt8 && !format.quant.a.VariesAlongK() && !format.quant.b.VariesAlongK())
    QUILT_TRY(CheckRange("K of an int32 sum", group.K, 0, kMaxInt8Depth));
  QUILT_TRY(CheckZeroPoints(format, group));
  QUILT_TRY(CheckFusion(format, group));
  QUILT_TRY(CheckIds(format, group.ids));
  for (const auto& [field, given, block] :
       {std::tuple("QK_A", group.QK_A, format.quant.a), std::tuple("QK_B", group.QK_B, BScaleBlock(format, group))}) {
    if (!block.Exists() || given == 0 || given == ScalesAlongK(block, group.K)) continue;
    return Invalid(field, " (", given, ") is not the number of scales along K (", ScalesAlongK(block, group.K), ")");
  }
  const Footprints footprints = FootprintsOf(format, group);
  for (const Footprint& operand : footprints) QUILT_TRY(CheckFootprint(operand));
  if (!footprints[kAq].Empty()) QUILT_TRY(CheckRange("stride_AQ", footprints[kAq].stride, 1, kMaxScaleStride));
  if (!footprints[kBq].Empty()) QUILT_TRY(CheckRange("stride_BQ", footprints[kBq].stride, 1, kMaxScaleStride));
  return CheckExtras(format, group, group_count);
}

inline Status CheckOperands(const GemmFormat& format, const StackedGemmHostArgs& stack) {
  if (stack.group_count == 0 || stack.gemm.M == 0 || stack.gemm.N == 0) return {};
  if (stack.ragged_k != format.options.ragged_k)
    return Unsupported("ragged_k is on in the ", stack.ragged_k ? "stack" : "kernel", " alone");
  if (stack.ragged_k && (stack.offsets == nullptr || stack.clear_unused_rows))
    return Invalid("ragged_k needs offsets, and no clear_unused_rows");
  if (stack.offsets != nullptr && stack.counts != nullptr) return Invalid("offsets and counts are both given");
  if (stack.blocks.groups != nullptr && (stack.offsets != nullptr || stack.counts != nullptr))
    return Invalid("blocks is given beside offsets or counts");
  if (stack.clear_unused_rows && (stack.offsets == nullptr || stack.gemm.ids.per_row_E != 0))
    return Invalid("clear_unused_rows needs offsets, and rows that are not scattered");
  if (stack.offsets != nullptr) QUILT_TRY(CheckPointer("offsets", stack.offsets, sizeof(std::int32_t)));
  if (stack.counts != nullptr) QUILT_TRY(CheckPointer("counts", stack.counts, sizeof(std::int32_t)));
  QUILT_TRY(CheckOperands(format, stack.gemm, stack.group_count));
  const Footprints footprints = FootprintsOf(format, stack.gemm);
  const auto strides = GroupStridesOf(format, stack);
  for (const Operand index : {kA, kB, kE, kAq, kBq}) {
    const Footprint& operand = footprints[index];
    const std::int64_t stride = strides[index];
    const auto refuse = [&](const auto&... rule) {
      return Invalid("group_stride_", operand.name, " (", stride, ") ", rule...);
    };
    if (stride < 0 || SpansTooMuch(stack.group_count, stride, operand.element_bytes))
      return refuse("is negative or spans more than ", kMaxOperandBytes, " bytes");
    if (stride * operand.element_bytes % operand.alignment != 0)
      return refuse("does not span a multiple of ", operand.alignment, " bytes");
    if (index != kE || SharesRows(stack) || stack.gemm.ids.per_row_E != 0 || stack.group_count == 1) continue;
    const bool interleaved =
        stride >= operand.length && (stack.group_count - 1) * stride + operand.length <= operand.stride;
    if (stride < operand.Elements() && !interleaved) return refuse("makes the outputs of groups overlap");
  }
  return {};
}

// Refuses what a leaner kernel has given up.
inline Status CheckOptions(const GemmOptions& options, const Extent& tile, const Group& group) {
  if (group.M == 0 || group.N == 0) return {};
  for (const auto& [field, option, padded, size, multiple] :
       {std::tuple("M", "pad_m", options.pad_m, group.M, tile.m),
        std::tuple("N", "pad_n", options.pad_n, group.N, tile.n),
        std::tuple("K", "pad_k", options.pad_k, group.K, tile.k)}) {
    if (padded || size % multiple == 0) continue;
    return Unsupported(field, " (", size, ") is not a multiple of the tile's (", multiple, "), and ", option,
                       " is off");
  }
  if (options.split_k || group.k_batch <= 1) return {};
  return Unsupported("k_batch (", group.k_batch, ") is above 1, and split_k is off");
}

}  // namespace quilt::detail
