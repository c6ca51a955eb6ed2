// The two packed operand formats are the same on every target, and users may store them.
#pragma once

#include "quilt/core/core.hpp"

namespace quilt {

// TunedGemm and FusedMoe take this for B's type if PreshuffleB made it.
template <class Weight>
struct Preshuffled {};

// They take this for a B that is stored with N contiguous, as [experts, K, N].
template <class Weight>
struct Transposed {};

namespace detail {

template <class Weight>
struct Unwrap : std::type_identity<Weight> {};
template <class Weight>
struct Unwrap<Preshuffled<Weight>> : std::type_identity<Weight> {};
template <class Weight>
struct Unwrap<Transposed<Weight>> : std::type_identity<Weight> {};
template <class Weight>
using Bare = typename Unwrap<Weight>::type;
template <class Weight>
inline constexpr bool kIsPreshuffled = std::is_same_v<Weight, Preshuffled<Bare<Weight>>>;
template <class Weight>
inline constexpr bool kIsTransposed = std::is_same_v<Weight, Transposed<Bare<Weight>>>;

// A preshuffled B has panels of 16 columns. A panel holds the first 16 bytes of each of its columns, then the next 16
// of each, and so on, so a wave's fragment is one contiguous read. Zeros pad N to 16 columns and K to 16 bytes.
struct PreshuffledFormat {
  static constexpr int kPanel = 16;

  static constexpr std::int64_t OffsetInPanel(int column, std::int64_t byte) {
    return (byte / kChunkBytes * kPanel + column) * kChunkBytes + byte % kChunkBytes;
  }
};

// In a 2:4 sparse A each row is a series of records of 128 elements of K, the last padded with zeros. A record has the
// 64 kept 16-bit values, then two bits for each, lowest first, that give its place among its four.
struct SparseFormat {
  static constexpr int kDepth = 128;
  static constexpr int kValueBytes = kDepth;
  static constexpr int kRecordBytes = kValueBytes + kDepth / 8;

  static constexpr std::int64_t RowElements(std::int64_t k) { return CeilDiv(k, kDepth) * (kRecordBytes / 2); }
  // These locate, in a row, the values and the byte of places for the eight elements from `k`.
  static constexpr std::int64_t ValuesOffset(std::int64_t k) { return k / kDepth * kRecordBytes + k % kDepth; }
  static constexpr std::int64_t PlacesOffset(std::int64_t k) {
    return k / kDepth * kRecordBytes + kValueBytes + k % kDepth / 8;
  }
};

}  // namespace detail
}  // namespace quilt
