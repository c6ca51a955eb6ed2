// FourBitWeights holds one expert's int4 or MXFP4 weights, laid out for the kernels. checkpoints.hpp makes them.
#pragma once

#include <stdexcept>

#include "quilt/host/host_tensor.hpp"

namespace quilt {

// The layout is the same on every target.
struct FourBitWeights {
  HostTensor values;       // for b_ptr: K x N, each column a multiple of 16 bytes from the next
  HostTensor scales;       // for bq_ptr: one row for each block
  HostTensor zero_points;  // for bz_ptr; empty if there are none
  ScaleBlock block;
  // This is empty unless K had to be sorted into blocks. Row k of `values` then goes with column order[k] of A, or with
  // zero if that is -1, and ReorderA prepares such an A.
  std::vector<std::int32_t> order;

  // Returns the group, with N, K and all that describes B filled in. Its pointers stay as they are. Throws
  // std::invalid_argument if there is an order, unless the caller says that A comes from ReorderA.
  QuantGroupedGemmHostArgs Describe(QuantGroupedGemmHostArgs group, bool a_is_reordered = false) const {
    if (!order.empty() && !a_is_reordered)
      throw std::invalid_argument("these weights were sorted along K; pass A through ReorderA, and say so to Describe");
    group.N = values.columns();
    group.K = values.rows();
    group.stride_B = values.stride();
    group.stride_BQ = scales.stride();
    group.layout_BQ = scales.layout();
    group.block_BQ = block;
    return group;
  }

  // Returns the checkpoint's K x N weights in float32, for checking results.
  HostTensor Dequantize() const {
    HostTensor weights(DataType::kFloat32, values.rows() - std::count(order.begin(), order.end(), -1), values.columns(),
                       Layout::kColumnMajor);
    for (std::int64_t n = 0; n < values.columns(); ++n) {
      for (std::int64_t k = 0; k < values.rows(); ++k) {
        const double zero_point = zero_points.rows() != 0 ? zero_points(k / block.k, n) : 0;
        if (order.empty() || order[k] >= 0)
          weights.Set(order.empty() ? k : order[k], n, (values(k, n) - zero_point) * scales(k / block.k, n));
      }
    }
    return weights;
  }
};

namespace detail {

inline HostTensor FourBitColumns(DataType type, std::int64_t k, std::int64_t n) {
  return {type, k, n, Layout::kColumnMajor, RoundUp(BytesOf(type, k), kChunkBytes)};
}

// A Blocking says where each element along K goes, and which of the checkpoint's rows of scales each block takes.
struct Blocking {
  int depth = 0;
  std::vector<std::int32_t> order;
  std::vector<std::int32_t> sources;
};

// `owners` gives each k its row of scales. Unless they come in runs of a power of two, K is sorted by owner and each
// owner's run is padded to whole blocks: the largest that add less than one block to what the smallest would.
inline Blocking BlockingOf(std::span<const std::int32_t> owners, std::int64_t rows) {
  const auto run =
      std::find_if(owners.begin(), owners.end(), [](std::int32_t owner) { return owner != 0; }) - owners.begin();
  Blocking blocking{run == std::ssize(owners) ? ScaleBlock::kWhole : static_cast<int>(run), {}, {}};
  bool plain = blocking.depth >= 32 && std::has_single_bit(static_cast<unsigned>(blocking.depth));
  for (int k = 0; plain && k < std::ssize(owners); ++k) {
    plain = owners[k] == k / blocking.depth;
    if (k % blocking.depth == 0) blocking.sources.push_back(owners[k]);
  }
  if (plain) return blocking;

  std::vector<std::vector<std::int32_t>> members(rows);
  for (int k = 0; k < std::ssize(owners); ++k) members[owners[k]].push_back(k);
  const auto padded = [&](int depth) {
    std::int64_t total = 0;
    for (const auto& some : members) total += RoundUp(std::ssize(some), depth);
    return total;
  };
  blocking = {128, {}, {}};
  while (padded(blocking.depth) - padded(32) >= blocking.depth) blocking.depth /= 2;
  for (int owner = 0; owner < rows; ++owner) {
    blocking.order.insert(blocking.order.end(), members[owner].begin(), members[owner].end());
    blocking.order.resize(RoundUp(blocking.order.size(), blocking.depth), -1);
    blocking.sources.resize(blocking.order.size() / blocking.depth, owner);
  }
  return blocking;
}

// `scales` has a row for each owner. nibble(k, n) and zero_point(owner, n) count from 0 to 15.
template <class Nibble, class ZeroPoint>
FourBitWeights PackInt4(std::span<const std::int32_t> owners, const HostTensor& scales, Nibble nibble,
                        bool has_zero_points, ZeroPoint zero_point) {
  const Blocking blocking = BlockingOf(owners, scales.rows());
  const std::int64_t blocks = std::ssize(blocking.sources);
  const std::int64_t n = scales.columns();
  FourBitWeights weights{FourBitColumns(DataType::kInt4, Max(std::ssize(owners), std::ssize(blocking.order)), n),
                         {scales.type(), blocks, n, blocks == 1 ? Layout::kColumnMajor : Layout::kRowMajor},
                         {},
                         {1, blocking.depth, scales.type()},
                         blocking.order};
  weights.values.Fill([&](std::int64_t k, std::int64_t column) {
    const std::int64_t source = blocking.order.empty() ? k : blocking.order[k];
    return source < 0 ? 0 : nibble(source, column) - 8;
  });
  weights.scales.Fill([&](std::int64_t block, std::int64_t column) { return scales(blocking.sources[block], column); });
  if (has_zero_points) {
    weights.zero_points = HostTensor(DataType::kInt8, blocks, n, weights.scales.layout());
    weights.zero_points.Fill(
        [&](std::int64_t block, std::int64_t column) { return zero_point(blocking.sources[block], column) - 8; });
  }
  return weights;
}

}  // namespace detail
}  // namespace quilt
