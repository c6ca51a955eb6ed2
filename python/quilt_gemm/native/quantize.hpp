// This library quantizes for FP8 training. quilt_gemm/_quantize.py mirrors these structs.
#pragma once

#include <quilt/moe/quantize_rows.hpp>
#include <quilt/train/quantize_tiles.hpp>

#include "entry.hpp"

namespace quilt_python {

template <class T, class From, class To>
struct Quantize : SmallEntry {
  enum Along : std::uint8_t { kRows, kColumns, kBlocks };
  struct Call {
    std::int64_t along, groups, rows, columns, stride, length;
  };
  struct Addresses {
    Context<T> context;
    To* out;
    const From* from;
    float* scales;
    To* transposed;
    const std::int32_t *offsets, *padded_offsets;
  };

  static quilt::Status Launch(const Call& call, const Addresses& at) {
    if (call.along == kRows)
      return quilt::QuantizeRows<T, From, To>({at.from, at.out, at.scales, call.rows, call.columns, call.stride},
                                              at.context.stream);
    if (call.along == kColumns)
      return quilt::QuantizeColumns<T, From, To>({at.from, call.rows, call.columns, call.stride, call.groups,
                                                  at.offsets, at.padded_offsets, call.length, at.out, at.scales},
                                                 at.context.stream);
    return quilt::QuantizeBlocks<T, From, To>(
        {at.from, call.groups, call.rows, call.columns, at.out, at.transposed, at.scales}, at.context.stream);
  }
};

}  // namespace quilt_python
