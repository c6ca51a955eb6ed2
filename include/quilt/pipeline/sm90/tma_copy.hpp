// TmaCopy moves tiles of A and B into LDS, and finished results out of it.
#pragma once

#include "quilt/pipeline/sm90/tensor_maps.hpp"
#include "quilt/problem/tile_lines.hpp"
#include "quilt/target/nvptx/async.hpp"

namespace quilt::detail {

// A stage is the tile's columns of B, then as many units of rows of A as the tile really has, one step of each. Those
// take one copy for each set bit of their count, and that again if a step of A is two TMA tiles wide.
template <class Problem>
class TmaCopy {
  using T = typename Problem::Target;
  using Maps = TensorMaps<Problem>;
  static constexpr int kSize = SizeOf(Problem::kAType);
  static constexpr int kBBytes = Problem::kTileN * Maps::kBRowBytes;
  static constexpr int kARowBytes = Problem::kTileK * kSize;

 public:
  static constexpr int kUnit = Maps::kUnit;

  static constexpr int StageBytes(int rows) { return kBBytes + RoundUp(rows, kUnit) * kARowBytes; }

  // While the first tile is sought, four waves prefetch what it will need: the maps, and the start of A and of the
  // scales. Guessing its part of B gains nothing.
  template <class Groups>
  QUILT_DEVICE static void Prefetch(const Groups& groups, int wave) {
    if constexpr (!Groups::kMapsInGlobalMemory) {
      const Maps& maps = groups.MapsOf(0);
      const std::size_t byte = (T::WorkgroupId() * T::kWaveSize + T::LaneId()) * std::size_t{128};
      if (wave < 3 && byte < maps.early[wave].size()) T::Touch(maps.early[wave].data() + byte);
      if (wave != 3) return;
      if (const auto table = groups.RowTable(); byte / 4 < table.size()) T::Touch(table.data() + byte / 4);
      if (!T::ElectOne()) return;
      T::PrefetchMap(&maps.b);
      for (const TensorMap& map : maps.a) T::PrefetchMap(&map);
      if (maps.has_e != 0) T::PrefetchMap(&maps.e);
    }
  }

  template <class Groups>
  QUILT_DEVICE TmaCopy(const Groups& groups, const Work& work)
      : maps_(groups.MapsOf(work.group)),
        a_{work.k * kSize, work.row, groups.LayerOf(kA, work.group)},
        b_{BytesOf(Problem::kBType, work.k), work.column, groups.LayerOf(kB, work.group)},
        rows_(RoundUp(work.rows, kUnit)),
        b_used_once_(work.only_tile != 0) {
    const Group group = groups.View(work.group);
    if constexpr (!IsFourBit(Problem::kBType)) b_.byte -= static_cast<int>(group.skip_K) * kSize;
    if constexpr (Problem::kOptions.gated) {
      const TileLines<Problem, false> columns(group, work);
      b_.row = columns.first;
      second_half_ = columns.second + Maps::kBTileRows;
    }
    if constexpr (Groups::kMapsInGlobalMemory) {
      T::AcquireMap(&maps_.b);
      for (int height = 0; height < Maps::kHeights; ++height) {
        if (Uses(height)) T::AcquireMap(&maps_.a[height]);
      }
    }
    while (!Uses(smallest_)) ++smallest_;
  }

  // One thread calls this for each step in turn. `landed` gets one arrival.
  QUILT_DEVICE void CopyNext(std::byte* stage, LdsBarrier* landed) {
    T::TmaLoad(&maps_.b, b_, stage, landed, b_used_once_);
    if constexpr (Problem::kOptions.gated)
      T::TmaLoad(&maps_.b, {b_.byte, second_half_, b_.layer}, stage + kBBytes / 2, landed, b_used_once_);
    QUILT_UNROLL
    for (int byte = 0; byte < kARowBytes; byte += kSwizzleBytes) CopyA(stage + kBBytes + rows_ * byte, landed);
    T::ArriveExpecting(landed, kBBytes + rows_ * kARowBytes);
    b_.byte += Maps::kBRowBytes;
  }

  // One wave moves a staged result out, and returns once it has been read. Whole tiles of 16 rows go by TMA. A last,
  // partial one would overwrite the next group's rows, so it goes the ordinary way.
  template <class Groups, class Staged>
  QUILT_DEVICE static void Store(const Groups& groups, const Work& work, const Staged& staged, const std::byte* lds) {
    int by_tma = 0;
    if constexpr (Maps::kCanStore) {
      const Maps& maps = groups.MapsOf(work.group);
      const int has_e = Groups::kMapsInGlobalMemory ? T::LoadConstant(&maps.has_e) : maps.has_e;
      by_tma = has_e != 0 ? staged.output.lines / Maps::kStoreRows * Maps::kStoreRows : 0;
      if (by_tma != 0 && T::ElectOne()) {
        if constexpr (Groups::kMapsInGlobalMemory) T::AcquireMap(&maps.e);
        const TmaCorner corner{work.column * SizeOf(Problem::kCType), staged.first_line,
                               groups.LayerOf(kE, work.group)};
        QUILT_NO_UNROLL
        for (int line = 0; line < by_tma; line += Maps::kStoreRows) {
          QUILT_UNROLL
          for (int byte = 0; byte < Staged::kPitch; byte += kSwizzleBytes) {
            T::TmaStore(&maps.e, {corner.byte + byte, corner.row + line, corner.layer},
                        lds + line * Staged::kPitch + Staged::Offset(0, byte));
          }
        }
      }
    }
    staged.template Drain<T::kWaveSize>(groups.View(work.group), work, lds, T::LaneId(), by_tma);
    T::AwaitStores();
  }

 private:
  QUILT_DEVICE void CopyA(std::byte* to, LdsBarrier* landed) {
    T::TmaLoad(maps_.a.data() + smallest_, a_, to, landed, false);
    if (rows_ != kUnit << smallest_) {
      QUILT_UNROLL
      for (int height = 1; height < Maps::kHeights; ++height) {
        if (!Uses(height) || height == smallest_) continue;
        const int row = rows_ & ((kUnit << height) - 1);
        T::TmaLoad(&maps_.a[height], {a_.byte, a_.row + row, a_.layer}, to + row * kSwizzleBytes, landed, false);
      }
    }
    a_.byte += kSwizzleBytes;
  }

  QUILT_DEVICE bool Uses(int height) const { return (rows_ & kUnit << height) != 0; }

  const Maps& maps_;
  TmaCorner a_;
  TmaCorner b_;
  int second_half_ = 0;  // of a gated tile's columns
  int rows_;
  int smallest_ = 0;  // the smallest height in use is loaded first
  bool b_used_once_;
};

}  // namespace quilt::detail
