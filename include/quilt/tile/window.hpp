// A Window holds a lane's addresses in an operand, which move along K together.
#pragma once

#include "quilt/target/target.hpp"

namespace quilt::detail {

// Where the target has buffers, a place is one register and a step costs one scalar addition. Buffer offsets are 32
// bits wide, so the base is the tile's own corner, to reach past 4 GiB. Elsewhere a place is a pointer.
template <class T, int kCount, bool kDirect = false>
class Window {
 public:
  // Returns whether a tile may span this many bytes.
  static constexpr bool Reaches(std::int64_t bytes) { return !T::kHasBuffers || kSlack + bytes < kBufferBytes; }

  // Place i is offset(i) bytes from the corner.
  template <class Offset>
  QUILT_DEVICE Window(const std::byte* corner, Offset offset) : corner_(corner - kSlack) {
    if constexpr (T::kHasBuffers) {
      // A compiler may multiply in vector registers, and would then loop over the lanes at every load from this base.
      const auto words = std::bit_cast<Array<int, 2>>(corner_);
      corner_ = std::bit_cast<const std::byte*>(
          Array<int, 2>{T::Uniform(T::Opaque(words[0])), T::Uniform(T::Opaque(words[1]))});
    }
    QUILT_UNROLL
    for (int i = 0; i < kCount; ++i) {
      if constexpr (T::kHasBuffers) {
        places_[i] = static_cast<int>(offset(i) + kSlack - Skip(i) * 1024);
      } else {
        // Only word by word is a pointer opaque enough to stay in registers, and not be recomputed in the loop.
        const auto words = std::bit_cast<Array<int, 2>>(corner + offset(i));
        places_[i] = std::bit_cast<const std::byte*>(Array<int, 2>{T::Opaque(words[0]), T::Opaque(words[1])});
      }
    }
  }

  // Loads what is `advance` bytes after place i, if it `exists` for this lane, and else zeros. The result of a load
  // that is not `live` is never used.
  template <class Value>
  QUILT_DEVICE Value Load(int i, std::int64_t advance, bool exists, bool live) const {
    if constexpr (T::kHasBuffers) {
      return T::template LoadBuffer<Value>(corner_, exists ? places_[i] : kOutside, static_cast<int>(advance), live);
    } else {
      return exists ? T::LoadGlobal(reinterpret_cast<const Value*>(places_[i] + advance)) : Value{};
    }
  }

  // This does the same for an advance that differs between lanes.
  QUILT_DEVICE Chunk LoadByLane(int i, int advance, bool exists) const {
    if constexpr (T::kHasBuffers) {
      return T::template LoadBuffer<Chunk>(corner_, exists ? places_[i] + advance : kOutside, Skip(i) * 1024, true);
    } else {
      // Only a load that need not be aligned can start before its place.
      return Load<Chunk>(i, static_cast<std::conditional_t<T::kUnalignedAccess, int, unsigned>>(advance), exists, true);
    }
  }

  // Copies a chunk straight to to[i * T::kWaveSize + lane].
  QUILT_DEVICE void CopyToLds(int i, std::int64_t advance, bool exists, bool live, Chunk* to, int lane) const {
    if constexpr (T::kHasBuffers) {
      T::CopyToLds(corner_, exists ? places_[i] : kOutside, static_cast<int>(advance), live,
                   to + (i - Skip(i)) * T::kWaveSize, Skip(i));
    } else {
      T::CopyToLds(reinterpret_cast<const Chunk*>(places_[i] + advance), exists ? kChunkBytes : 0,
                   to + i * T::kWaveSize + lane);
    }
  }

 private:
  static constexpr int kOutside = static_cast<int>(kBufferBytes);
  // A direct copy skips ahead in the buffer as it does in LDS, so the window starts early to make up for that.
  static constexpr int kSlack = kDirect && T::kHasBuffers ? kCopySkips * 1024 : 0;
  static constexpr int Skip(int i) { return kSlack != 0 ? i % kCopySkips : 0; }

  const std::byte* corner_;
  Array<std::conditional_t<T::kHasBuffers, int, const std::byte*>, kCount> places_;
};

}  // namespace quilt::detail
