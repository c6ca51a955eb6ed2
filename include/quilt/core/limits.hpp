// The largest problems that Quilt accepts. Within them no index or address overflows.
#pragma once

#include <cstdint>

namespace quilt {

inline constexpr std::int64_t kMaxGroups = std::int64_t{1} << 20;
inline constexpr std::int64_t kMaxExtent = std::int64_t{1} << 30;      // M, N or K
inline constexpr std::int64_t kMaxLayerWidth = std::int64_t{1} << 24;  // a layer's hidden or intermediate size
inline constexpr std::int64_t kMaxTopK = 1024;
inline constexpr std::int64_t kMaxBlockRows = std::int64_t{1} << 20;
inline constexpr std::int64_t kMaxScaleStride = (std::int64_t{1} << 30) - 1;
inline constexpr std::int64_t kMaxTiles = std::int64_t{1} << 30;         // in one launch, counting every slice of K
inline constexpr std::int64_t kMaxOperandBytes = std::int64_t{1} << 46;  // from an operand's first byte to its last

}  // namespace quilt
