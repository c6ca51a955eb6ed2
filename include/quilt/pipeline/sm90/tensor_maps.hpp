// TMA reaches the A, B and E of a group, or of a stack, through these tensor maps.
#pragma once

#include <span>

#include "quilt/problem/gemm_problem.hpp"
#include "quilt/problem/validate.hpp"
#include "quilt/target/nvptx/async.hpp"

namespace quilt::detail {

inline Status CheckDescribable(const Footprint& operand, std::int64_t group_stride) {
  if (operand.Empty()) return {};
  const auto refuse = [](const auto&... field) {
    return Unsupported(field..., " is not a multiple of 16 bytes, as TMA needs");
  };
  if (reinterpret_cast<std::uintptr_t>(operand.data) % kChunkBytes != 0) return refuse(operand.pointer_name);
  if (operand.stride * operand.element_bytes % kChunkBytes != 0)
    return refuse("stride_", operand.name, " (", operand.stride, ")");
  if (group_stride * operand.element_bytes % kChunkBytes != 0)
    return refuse("group_stride_", operand.name, " (", group_stride, ")");
  // TMA addresses a tile by a byte's 32-bit index.
  if (Max(operand.stride, group_stride) * operand.element_bytes >> 40 == 0 &&
      operand.length * operand.element_bytes >> 30 == 0)
    return {};
  return Unsupported(operand.name, " has rows of 2^30 bytes or a stride of 2^40, which TMA cannot describe");
}

template <class Problem>
struct TensorMaps {
  using T = typename Problem::Target;
  // Rows of A are loaded in units. WGMMA takes 64 rows in its first slot, and any multiple of 16 in its second.
  static constexpr int kUnit = Problem::kShape.transpose_c == TransposeC::kNo ? 64 : 16;
  static constexpr int kHeights = std::bit_width(static_cast<unsigned>(Problem::kTileM / kUnit));
  static constexpr int kStoreRows = 16;
  static constexpr bool kCanStore =
      Problem::kOptions.c_layout == Layout::kRowMajor && Problem::kOptions.store == StoreMode::kSet;
  static constexpr int kBTileRows = Problem::kTileN / (Problem::kOptions.gated ? 2 : 1);
  static constexpr int kBRowBytes = BytesOf(Problem::kBType, Problem::kTileK);

  Array<TensorMap, kHeights> a;  // a map has one tile height, so each power of two of units has its own
  TensorMap b;
  TensorMap e;
  int has_e;                                   // E needs none: it can be stored the ordinary way
  Array<std::span<const std::byte>, 3> early;  // A and the scales, which are small or begin with the first tiles

  static Status Accepts(const Footprints& operands, const GroupStrides& strides, std::int64_t skip_k) {
    if (skip_k * operands[kB].element_bytes % kChunkBytes != 0)
      return Unsupported("skip_K (", skip_k, ") is not a multiple of 16 bytes, as TMA needs");
    QUILT_TRY(CheckDescribable(operands[kA], strides[kA]));
    return CheckDescribable(operands[kB], strides[kB]);
  }

  Status Encode(const Footprints& operands, const GroupStrides& strides, std::int64_t groups) {
    const auto encode = [&](Operand index, int tile_rows, TensorMap& map) {
      const Footprint& operand = operands[index];
      if (operand.Empty()) return Status();
      const int size = operand.element_bytes;
      const bool layered = strides[index] != 0;
      return T::Encode(
          {operand.data, operand.length * size, operand.lines, layered ? groups : 1, operand.stride * size,
           (layered ? strides[index] : operand.stride) * size, tile_rows, index == kB ? kBRowBytes : kSwizzleBytes},
          map);
    };
    if (operands[kE].Empty()) return {};
    for (std::size_t span = 0; const Operand index : {kA, kAq, kBq}) {
      const Footprint& operand = operands[index];
      early[span++] = {static_cast<const std::byte*>(operand.data), operand.Bytes(groups, strides[index])};
    }
    for (int height = 0; height < kHeights; ++height) QUILT_TRY(encode(kA, kUnit << height, a[height]));
    // A store is clipped only to whole chunks, so it would run past a row that ends inside one.
    const bool whole_chunks = operands[kE].length * operands[kE].element_bytes % kChunkBytes == 0;
    has_e = kCanStore && whole_chunks && CheckDescribable(operands[kE], strides[kE]) ? 1 : 0;
    if (has_e != 0) QUILT_TRY(encode(kE, kStoreRows, e));
    return encode(kB, kBTileRows, b);
  }
};

}  // namespace quilt::detail
