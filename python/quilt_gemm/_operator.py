"""The PyTorch operator: it turns checked tensors, with any strides, into a call of the kernels."""

import itertools

import torch
from torch import Tensor

from quilt_gemm._native import SCALE_TYPES, Call, kernel, launch, reorder_kernel
from quilt_gemm._operands import Operands, describe, has_lines


def _overlaps_itself(tensor: Tensor) -> bool:
    dimensions = sorted((stride, size) for stride, size in zip(tensor.stride(), tensor.shape, strict=True) if size > 1)
    reaches = itertools.accumulate((stride * (size - 1) for stride, size in dimensions), initial=0)
    return any(stride <= reach for (stride, _), reach in zip(dimensions, reaches, strict=False))


def _byte_range(tensor: Tensor) -> range:
    last = sum(stride * (size - 1) for stride, size in zip(tensor.stride(), tensor.shape, strict=True))
    return range(tensor.data_ptr(), tensor.data_ptr() + (last + 1) * tensor.element_size() * (tensor.numel() > 0))


def _check_output(out: Tensor, inputs: dict[str, Tensor | None]) -> None:
    if _overlaps_itself(out):
        raise ValueError(f"out has strides {out.stride()}, with which its elements may overlap")
    written = _byte_range(out)
    for name, tensor in inputs.items():
        read = _byte_range(tensor) if tensor is not None else range(0)
        if max(read.start, written.start) < min(read.stop, written.stop):
            raise ValueError(f"out overlaps {name} in memory")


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
) -> None:
    """All matrices are stacks of [groups or 1, rows, K or N]; a scale that covers K has a last dimension of 1.

    Four-bit weights bring `b`, `b_scale`, `zero_points`, `order` and `block` as PackedWeights holds them.
    """
    if out.numel() == 0:
        return
    tables = {"offsets": offsets, "counts": counts, "zero_points": zero_points, "order": order}
    _check_output(out, {"a": a, "b": b, "a_scale": a_scale, "b_scale": b_scale} | tables)
    (groups, n, _), k = b.shape, a.shape[2]
    call = Call(
        groups=groups, m=a.shape[1], n=n, k=k, k_batch=k_batch, expected_rows=expected_rows, preset=preset.encode()
    )
    operands = Operands()
    call.a, call.b = operands.matrix(a), operands.matrix(b)
    call.a_scale, call.b_scale = operands.scales(a_scale, quant), operands.scales(b_scale, quant)
    if b_scale is not None and quant.startswith("Int4"):
        call.scale_block, call.scale_type = block, SCALE_TYPES.index(b_scale.dtype)
    for name, table in tables.items():
        setattr(call, name, operands.table(table))
    if order is not None:
        reordered = a.new_empty(*a.shape[:2], order.shape[1])
        call.out, call.n = describe(reordered), order.shape[1]
        launch(reorder_kernel(a.device), call, a.device)
        call.a, call.k, call.n = call.out, order.shape[1], n

    result = out if has_lines(out) else out.contiguous()  # a copy, so that rows of no group keep their values
    call.out = describe(result)
    launch(kernel(a.device, a.dtype, quant, out.dtype), call, a.device)
    if result is not out:
        out.copy_(result)
