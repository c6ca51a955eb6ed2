"""The PyTorch operator: it turns checked tensors, with any strides, into a call of the kernels."""

import torch
from torch import Tensor

from quilt_gemm._native import SCALE_TYPES, Call, kernel, launch, reorder_kernel
from quilt_gemm._operands import Operands, describe, has_lines
from quilt_gemm._overlap import check_output


def _check_offsets(offsets: Tensor, rows: int) -> None:
    bad = (offsets.diff(prepend=offsets.new_zeros(1)) < 0) | (offsets < 0) | (offsets > rows)
    if bad.any():
        group = int(bad.nonzero()[0])
        raise ValueError(
            f"offsets[{group}] is {int(offsets[group])}, but offsets are the groups' cumulative ends, which never fall "
            f"and lie from 0 to the {rows} rows of a; make them from sizes with cumsum"
        )


@torch.library.custom_op("quilt::grouped_gemm", mutates_args=["out"])
def grouped_gemm_into(
    out: Tensor,
    a: Tensor,
    b: Tensor,
    a_scale: Tensor | None,
    b_scale: Tensor | None,
    offsets: Tensor | None,
    counts: Tensor | None,
    zero_points: Tensor | None,
    order: Tensor | None,
    block: int,
    quant: str,
    k_batch: int,
    expected_rows: int,
    preset: str,
    batch_invariant: bool,
    clear_unused_rows: bool,
) -> None:
    """All matrices are stacks of [groups or 1, rows, K or N]; a scale that covers K has a last dimension of 1.

    Four-bit weights bring `b`, `b_scale`, `zero_points`, `order` and `block` as PackedWeights holds them.
    """
    if offsets is not None and offsets.is_cpu:  # a GPU cannot wait for this, so its kernel gives NaN
        _check_offsets(offsets, a.shape[1])
    if out.numel() == 0:
        return
    tables = {"offsets": offsets, "counts": counts, "zero_points": zero_points, "order": order}
    check_output(out, {"a": a, "b": b, "a_scale": a_scale, "b_scale": b_scale} | tables)
    (groups, n, _), k = b.shape, a.shape[2]
    call = Call(
        groups=groups, m=a.shape[1], n=n, k=k, k_batch=k_batch, expected_rows=expected_rows, preset=preset.encode()
    )
    call.batch_invariant, call.clear_unused_rows = batch_invariant, clear_unused_rows
    operands = Operands()
    call.a, call.b = operands.aligned_matrix(a) if batch_invariant else operands.matrix(a), operands.matrix(b)
    call.a_scale, call.b_scale = operands.scales(a_scale, quant), operands.scales(b_scale, quant)
    if b_scale is not None and quant.startswith("Int4"):
        call.scale_block, call.scale_type = block, SCALE_TYPES.index(b_scale.dtype)
    for name, table in tables.items():
        setattr(call, name, operands.table(table))
    if order is not None:
        reordered = a.new_empty(*a.shape[:2], order.shape[1])
        call.out, call.n = describe(reordered), order.shape[1]
        launch(reorder_kernel(a.device), call, a.device, lambda: reordered.nbytes)
        call.a, call.k, call.n = call.out, order.shape[1], n

    def bytes_to_write() -> int:
        return result.nbytes if counts is None else int(counts.clamp(0, a.shape[1]).sum()) * n * out.element_size()

    result = out if has_lines(out) else out.contiguous()  # a copy, so that rows of no group keep their values
    call.out = describe(result)
    launch(kernel(a.device, a.dtype, quant, out.dtype), call, a.device, bytes_to_write)
    if result is not out:
        out.copy_(result)
