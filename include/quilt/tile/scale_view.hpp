// Reads one operand's scales from global memory.
#pragma once

#include <cstddef>
#include <cstdint>

#include "quilt/core/attributes.hpp"
#include "quilt/core/numbers.hpp"
#include "quilt/core/shape.hpp"
#include "quilt/problem/footprint.hpp"
#include "quilt/problem/quant_type.hpp"
#include "quilt/problem/work.hpp"

namespace quilt::detail {

// The scales of one tile's rows of A (kAq) or columns of B (kBq).
template <class T, ScaleBlock kBlock, Operand kOperand>
class ScaleView {
 public:
  using Scale = ElementOf<kBlock.type>;

  QUILT_DEVICE ScaleView(const Group& group, const Work& work) : last_((kOperand == kAq ? work.rows : work.columns) - 1) {
    const auto stride = static_cast<std::uint32_t>((kOperand == kAq ? group.stride_AQ : group.stride_BQ) * sizeof(Scale));
    const bool along_k = ScalesRunAlongK({kBlock.rows, kBlock.k}, kOperand == kAq ? group.layout_AQ : group.layout_BQ, kOperand);
    row_bytes_ = along_k ? stride : sizeof(Scale);
    k_bytes_ = along_k ? sizeof(Scale) : stride;
    data_ = Advance<kBlock.rows>(static_cast<const std::byte*>(kOperand == kAq ? group.aq_ptr : group.bq_ptr),
                                 kOperand == kAq ? work.row : work.column, row_bytes_);
  }

  // Rows past the tile's last repeat it; their results are never stored.
  QUILT_DEVICE Scale Load(int row, int k = 0) const {
    const std::byte* const column = Advance<kBlock.k>(data_, k, k_bytes_);
    return T::LoadGlobal(reinterpret_cast<const Scale*>(Advance<kBlock.rows>(column, Min(row, last_), row_bytes_)));
  }

 private:
  // Strides are limited to 32 bits, so this is one multiply-add.
  template <int kShared>
  QUILT_DEVICE static const std::byte* Advance(const std::byte* from, std::uint32_t index, std::uint32_t bytes) {
    if constexpr (kShared == 0 || kShared == ScaleBlock::kWhole) {
      return from;
    } else {
      return T::Advance(from, index / kShared, bytes);
    }
  }

  const std::byte* data_;
  int last_;
  std::uint32_t row_bytes_;
  std::uint32_t k_bytes_;
};

}  // namespace quilt::detail
