// Brings one step of A and B into LDS by tensor copies (TMA).
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "quilt/core/attributes.hpp"
#include "quilt/core/shape.hpp"
#include "quilt/core/status.hpp"
#include "quilt/core/vector.hpp"
#include "quilt/problem/footprint.hpp"
#include "quilt/problem/validate.hpp"
#include "quilt/problem/work.hpp"
#include "quilt/target/nvptx/async.hpp"

namespace quilt::detail {

// A stage is the tile's columns of B, then as many units of rows of A as the tile really has, 128 bytes of each.
// A map has one box size, so A has a map for each power of two, and a stage takes one copy for each set bit.
template <class Problem>
class BoxCopy {
  using T = typename Problem::Target;
  static constexpr int kSize = SizeOf(Problem::kAType);

 public:
  // WGMMA takes 64 rows in its first slot, and any multiple of 16 in its second.
  static constexpr int kUnit = Problem::kShape.transpose_c == TransposeC::kNo ? 64 : 16;
  static constexpr int kBoxes = std::bit_width(static_cast<unsigned>(Problem::kTileM / kUnit));
  static constexpr int kBBytes = Problem::kTileN * kBoxRowBytes;

  struct Maps {
    TensorMap b;
    std::array<TensorMap, kBoxes> a;
  };

  static constexpr int StageBytes(int rows) { return kBBytes + RoundUp(rows, kUnit) * kBoxRowBytes; }

  static Status Accepts(const Footprints& operands, const std::array<std::int64_t, kOperandCount>& group_strides) {
    for (const Operand index : {kA, kB}) {
      const Footprint& operand = operands[index];
      if (operand.Empty()) continue;
      const auto refuse = [](const auto&... field) { return Unsupported(field..., " is not one that TMA can take: a multiple of 16 bytes, and a stride under 2^40"); };
      const auto fits = [](std::int64_t stride) { return stride * kSize % kChunkBytes == 0 && stride * kSize >> 40 == 0; };
      if (reinterpret_cast<std::uintptr_t>(operand.data) % kChunkBytes != 0) return refuse(operand.pointer_name);
      if (!fits(operand.stride)) return refuse("stride_", operand.name, " (", operand.stride, ")");
      if (!fits(group_strides[index])) return refuse("group_stride_", operand.name, " (", group_strides[index], ")");
    }
    return {};
  }

  static Status Encode(const Footprints& operands, const std::array<std::int64_t, kOperandCount>& group_strides,
                       std::int64_t groups, Maps& maps) {
    if (operands[kA].Empty() || operands[kB].Empty()) return {};
    const auto encode = [&](Operand index, int box_rows, TensorMap& map) {
      const Footprint& operand = operands[index];
      const bool layered = group_strides[index] != 0;
      return T::Encode({operand.data, operand.length * kSize, operand.lines, layered ? groups : 1, operand.stride * kSize,
                        (layered ? group_strides[index] : operand.stride) * kSize, box_rows},
                       map);
    };
    for (int box = 0; box < kBoxes; ++box) QUILT_TRY(encode(kA, kUnit << box, maps.a[box]));
    return encode(kB, Problem::kTileN, maps.b);
  }

  // Hides the fetch of the maps behind the search for the first tile.
  template <class Groups>
  QUILT_DEVICE static void Prefetch(const Groups& groups) {
    if constexpr (!Groups::kMapsInGlobalMemory) {
      T::PrefetchMap(&groups.MapsOf(0).b);
      for (const TensorMap& map : groups.MapsOf(0).a) T::PrefetchMap(&map);
    }
  }

  template <class Groups>
  QUILT_DEVICE BoxCopy(const Groups& groups, const Work& work)
      : maps_(groups.MapsOf(work.group)),
        a_{work.k * kSize, work.row, groups.LayerOf(kA, work.group)},
        b_{work.k * kSize, work.column, groups.LayerOf(kB, work.group)},
        rows_(RoundUp(work.rows, kUnit)),
        b_used_once_(work.only_tile != 0) {
    if constexpr (Groups::kMapsInGlobalMemory) {
      T::AcquireMap(&maps_.b);
      for (int box = 0; box < kBoxes; ++box) {
        if ((rows_ & kUnit << box) != 0) T::AcquireMap(&maps_.a[box]);
      }
    }
  }

  // One thread calls this for each step in turn. `landed` gets one arrival.
  QUILT_DEVICE void CopyNext(std::byte* stage, LdsBarrier* landed) {
    T::CopyBox(&maps_.b, b_, stage, landed, b_used_once_);
    QUILT_UNROLL
    for (int box = 0; box < kBoxes; ++box) {
      if ((rows_ & kUnit << box) == 0) continue;
      const int row = rows_ & ((kUnit << box) - 1);  // the smaller boxes come first
      T::CopyBox(&maps_.a[box], {a_.byte, a_.row + row, a_.layer}, stage + kBBytes + row * kBoxRowBytes, landed, false);
    }
    T::ArriveExpecting(landed, kBBytes + rows_ * kBoxRowBytes);
    a_.byte += kBoxRowBytes;
    b_.byte += kBoxRowBytes;
  }

 private:
  const Maps& maps_;
  BoxCorner a_;
  BoxCorner b_;
  int rows_;
  bool b_used_once_;
};

}  // namespace quilt::detail
