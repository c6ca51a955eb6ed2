// Reads one operand's scales from global memory.
#pragma once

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

  QUILT_DEVICE ScaleView(const Group& group, const Work& work)
      : data_(static_cast<const Scale*>(kOperand == kAq ? group.aq_ptr : group.bq_ptr)),
        first_(kOperand == kAq ? work.row : work.column),
        last_((kOperand == kAq ? work.rows : work.columns) - 1) {
    const std::int64_t stride = kOperand == kAq ? group.stride_AQ : group.stride_BQ;
    const bool along_k = kBlock.k == ScaleBlock::kWhole ||
                         ScalesRunAlongK({kBlock.rows, kBlock.k}, kOperand == kAq ? group.layout_AQ : group.layout_BQ, kOperand);
    row_stride_ = along_k ? stride : 1;
    k_stride_ = along_k ? 1 : stride;
  }

  // Rows past the tile's last repeat it; their results are never stored.
  QUILT_DEVICE Scale Load(int row, int k = 0) const {
    const auto across = kBlock.rows == ScaleBlock::kWhole ? 0U : static_cast<unsigned>(first_ + Min(row, last_)) / kBlock.rows;
    return T::LoadGlobal(data_ + static_cast<unsigned>(k) / kBlock.k * k_stride_ + across * row_stride_);
  }

 private:
  const Scale* data_;
  int first_;
  int last_;
  std::int64_t row_stride_;
  std::int64_t k_stride_;
};

}  // namespace quilt::detail
