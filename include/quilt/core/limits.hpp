// These are the largest problems that Quilt accepts. Within them no index or address overflows. Past them a call is
// refused before it allocates or launches anything, and a workspace's size is 0.
#pragma once

#include <cstdint>

namespace quilt {

inline constexpr std::int64_t kMaxGroups = std::int64_t{1} << 20;        // or experts
inline constexpr std::int64_t kMaxExtent = std::int64_t{1} << 30;        // M, N, K or k_batch; tokens times top_k
inline constexpr std::int64_t kMaxTiles = std::int64_t{1} << 30;         // in one launch, counting every slice of K
inline constexpr std::int64_t kMaxOperandBytes = std::int64_t{1} << 46;  // of an operand, or of split-K's partials
inline constexpr std::int64_t kMaxScaleStride = (std::int64_t{1} << 30) - 1;
inline constexpr std::int64_t kMaxBlockRows = std::int64_t{1} << 20;      // of RowBlocks
inline constexpr std::int64_t kMaxLayerWidth = std::int64_t{1} << 24;     // a layer's hidden or intermediate size
inline constexpr std::int64_t kMaxLayerElements = std::int64_t{1} << 36;  // tokens times top_k times either product's N
inline constexpr std::int64_t kMaxTokenElements = std::int64_t{1} << 26;  // top_k times either product's N
inline constexpr std::int64_t kMaxInt8Depth = (1 << 17) - 1;  // the K of int8 products whose sum int32 always holds
inline constexpr std::int64_t kMaxTopK = 1024;

}  // namespace quilt
