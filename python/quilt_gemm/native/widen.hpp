// This library dequantizes. quilt_gemm/_widen.py mirrors these structs.
#pragma once

#include <quilt/train/widen_weights.hpp>

#include "entry.hpp"

namespace quilt_python {

template <class T, class Element>
struct Widen : SmallEntry {
  struct Call {
    std::int64_t type, groups, rows, columns, block_rows, block_k, scale_type, order_length;
    quilt::TableStrides value_strides, scale_strides;
  };
  struct Addresses {
    Context<T> context;
    void* out;
    const void *values, *scales;
    const std::int8_t* zero_points;
    const std::int32_t* order;
    const float* factors;
  };

  static quilt::Status Launch(const Call& call, const Addresses& at) {
    const quilt::ScaleBlock block{static_cast<int>(call.block_rows), static_cast<int>(call.block_k),
                                  static_cast<quilt::DataType>(call.scale_type)};
    return quilt::WidenWeights<T, Element>(
        {at.values, at.out, static_cast<quilt::DataType>(call.type), call.groups, call.rows, call.columns,
         call.value_strides, at.scales, block, call.scale_strides, at.zero_points, at.factors, at.order,
         call.order_length},
        at.context.stream);
  }
};

}  // namespace quilt_python
