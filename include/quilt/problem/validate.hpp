// The rules that arguments must meet. Every refusal names the field and the rule; callers add the group.
#pragma once

#include <bit>
#include <cstdint>
#include <string_view>
#include <tuple>

#include "quilt/core/limits.hpp"
#include "quilt/core/shape.hpp"
#include "quilt/core/status.hpp"
#include "quilt/problem/footprint.hpp"
#include "quilt/problem/host_args.hpp"

namespace quilt::detail {

template <class... Parts>
[[gnu::cold]] Status Invalid(const Parts&... parts) {
  return {StatusCode::kInvalidArgument, Concat(parts...)};
}

template <class... Parts>
[[gnu::cold]] Status Unsupported(const Parts&... parts) {
  return {StatusCode::kUnsupported, Concat(parts...)};
}

inline Status InGroup(std::size_t group, const Status& status) {
  return status ? status : Status(status.code(), Concat("group ", group, ": ", status.message()));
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

// Whether `count` items, `stride` elements apart, stay within the limit on an operand.
inline bool SpansTooMuch(std::int64_t count, std::int64_t stride, int element_bytes) {
  return stride > kMaxOperandBytes / element_bytes / Max<std::int64_t>(count - 1, 1);
}

inline Status CheckSizes(const Group& group) {
  QUILT_TRY(CheckRange("M", group.M, 0, kMaxExtent));
  QUILT_TRY(CheckRange("N", group.N, 0, kMaxExtent));
  QUILT_TRY(CheckRange("K", group.K, 0, kMaxExtent));
  return CheckRange("k_batch", group.k_batch, 0, kMaxExtent);
}

inline Status CheckFootprint(const Footprint& operand) {
  if (operand.Empty()) return {};
  QUILT_TRY(CheckPointer(operand.pointer_name, operand.data, operand.alignment));
  const auto refuse = [&](const auto&... rule) {
    return Invalid("stride_", operand.name, " (", operand.stride, ") ", rule...);
  };
  if (operand.stride < operand.length) return refuse("is less than ", operand.length_name, " (", operand.length, ")");
  if (SpansTooMuch(operand.lines, operand.stride, operand.element_bytes)) {
    return refuse("makes the operand span more than the limit of ", kMaxOperandBytes, " bytes");
  }
  if (operand.stride * operand.element_bytes % operand.alignment == 0) return {};
  return refuse("does not span a multiple of ", operand.alignment, " bytes");
}

inline Status CheckExtras(const GemmFormat& format, const Group& group, std::int64_t group_count) {
  for (int i = 0; i < kMaxExtraTensors && format.extra_bytes[i] != 0; ++i) {
    const ExtraTensor& extra = group.extras[i];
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

inline Status CheckInt4Weights(const GemmFormat& format, const Group& group) {
  const ScaleBlock block = BScaleBlock(format, group);
  if (!HasInt4Weights(format.a, format.b, format.quant.b)) {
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

// The sizes must have been checked. A group with no output needs no operands.
inline Status CheckOperands(const GemmFormat& format, const Group& group, std::int64_t group_count = 1) {
  if (group.M == 0 || group.N == 0) return {};
  QUILT_TRY(CheckInt4Weights(format, group));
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
  if (stack.offsets != nullptr && stack.counts != nullptr) return Invalid("offsets and counts are both given");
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
    if (stride < 0 || SpansTooMuch(stack.group_count, stride, operand.element_bytes)) {
      return refuse("is negative or spans more than ", kMaxOperandBytes, " bytes");
    }
    if (stride * operand.element_bytes % operand.alignment != 0) {
      return refuse("does not span a multiple of ", operand.alignment, " bytes");
    }
    if (index != kE || stack.offsets != nullptr || stack.group_count == 1) continue;
    const bool interleaved =
        stride >= operand.length && (stack.group_count - 1) * stride + operand.length <= operand.stride;
    if (stride < operand.Elements() && !interleaved) return refuse("makes the outputs of groups overlap");
  }
  return {};
}

// What a kernel gave up to be leaner.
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
