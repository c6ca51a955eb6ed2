"""Checks the tensors of fused_moe, and plans its launch."""

import ctypes
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from quilt_gemm._checks import (
    FP8,
    HALVES,
    MAX_ELEMENTS,
    MAX_EXTENT,
    MAX_GROUPS,
    MAX_LAYER_ELEMENTS,
    MAX_LAYER_WIDTH,
    MAX_TOKEN_ELEMENTS,
    MAX_TOP_K,
    check_limits,
    check_tensor,
)
from quilt_gemm._dtypes import FLOATS, INTEGERS, as_ids, as_int32
from quilt_gemm._kernels import kernel_for
from quilt_gemm._layer_scales import read_fp8_scales
from quilt_gemm._library import Strides, integers
from quilt_gemm._operands import Convert, Operands, has_lines, stacked, strides_of
from quilt_gemm._overlap import Apart
from quilt_gemm._plan import Launch, allocator
from quilt_gemm._weights import Packing

W13_BLOCKS = (None, "separate", "joint")
ACTIVATION_FORMATS = (None, "mxfp8", "mxfp4")
# These index a call's tensors. Each weight is five: its values, scales, zero points, order and bias.
X, TOPK_IDS, TOPK_WEIGHTS, EXPERT_MAP, W13, W2 = 0, 1, 2, 3, 4, 9
_PARTS = ("", "_scale", "'s zero points", "'s order", "_bias")
NAMES = ("x", "topk_ids", "topk_weights", "expert_map", *(name + part for name in ("w13", "w2") for part in _PARTS))


class Options(NamedTuple):
    autocast: int  # a dtype_index
    activation: int
    gated: int
    limit_after: int
    weigh_inputs: int
    summed: int
    interleaved: int
    w13_blocks: int
    shard_start: int  # -1 if it is not given
    max_workgroups: int
    max_workspace_bytes: int
    expected_rows: int
    batch_invariant: int
    activation_format: int


class WeightSizes(ctypes.Structure):
    _fields_ = (("values", Strides), ("scales", Strides), *integers("order_length scale_block scale_type"))


class Call(ctypes.Structure):
    _fields_ = (
        ("x", Strides),
        ("w13", WeightSizes),
        ("w2", WeightSizes),
        *integers("tokens top_k experts global_experts int64_ids hidden intermediate"),
        *integers("activation interleaved joint_blocks shard_start"),
        *integers("max_workgroups max_workspace_bytes expected_rows batch_invariant"),
        *integers("gated limit_after weigh_inputs summed out_stride"),
        ("parameters", ctypes.c_float * 5),
    )


def result_shape(x: Tensor, topk_ids: Tensor, summed: int) -> tuple[int, ...]:
    return tuple(x.shape) if summed else (*topk_ids.shape, x.shape[1])


class LayerPlan:
    def __init__(self, given: Any, numbers: Any) -> None:
        (*tensors, out), (parameters, fields) = given, numbers
        options, up, down = Options(*fields[:-10]), Packing(*fields[-10:-5]), Packing(*fields[-5:])
        x, topk_ids, topk_weights, expert_map, w13, w13_scale, _, _, w13_bias, w2, w2_scale, _, _, w2_bias = tensors
        start = options.shard_start if options.shard_start >= 0 else None
        _check_dtypes(x, w13, w2, up, down, cast=options.autocast >= 0)
        sides = 2 if options.gated else 1
        _check_shapes(x, w13, w2, up, down, tensors[W2 + 3] is not None, start, sides)
        _check_routing(x, topk_ids, expert_map)
        if topk_weights is not None or options.summed or options.weigh_inputs:
            check_tensor("topk_weights", topk_weights, FLOATS, ("x", x), [topk_ids.shape])
        self.intermediate = w13.shape[1] // sides
        _check_sizes(x, w13, self.intermediate, topk_ids.shape[1], expert_map, start or 0)
        for name, bias, values in (("w13_bias", w13_bias, w13), ("w2_bias", w2_bias, w2)):
            if bias is not None:
                check_tensor(name, bias, FLOATS, ("x", x), [values.shape[:2]])
        if w2_bias is not None and start:
            raise ValueError("w2_bias would count once for each shard; give it only to the one whose shard_start is 0")

        quant, joint = "none", False
        up_scales: Convert | None = None
        down_scales: Convert | None = None
        if w13.dtype in FP8:
            reading = bool(options.interleaved), W13_BLOCKS[options.w13_blocks], start, sides
            quant, joint, up_scales, down_scales = read_fp8_scales(x, w13, w13_scale, w2_scale, *reading)
        elif up.format:
            quant = up.quant(w13_scale) if up.quant(w13_scale) == down.quant(w2_scale) else "int4_by_32"
        elif w13_scale is not None or w2_scale is not None:
            raise ValueError(f"w13_scale and w2_scale go with FP8, but w13 is {w13.dtype}")
        if narrow := ACTIVATION_FORMATS[options.activation_format]:
            if quant != "mxfp4":
                raise ValueError(f"activation_format ({narrow!r}) goes with mxfp4 weights, but w13 is {up.kind(w13)}")
            quant = f"{narrow}_by_mxfp4"

        self.shape = result_shape(x, topk_ids, options.summed)
        self.dtype = FLOATS[options.autocast] if options.autocast >= 0 else x.dtype
        self.allocate = allocator(self.dtype, x.device)
        self.in_place = out is None
        if out is not None:
            check_tensor("out", out, [self.dtype], ("x", x), [self.shape])
            self.in_place = not out.is_neg() and (has_lines(out[None]) if options.summed else out.is_contiguous())
            self.may_be_x = out.dtype == x.dtype and out.shape == x.shape and out.stride() == x.stride()
            self.apart = Apart(out, dict(zip(NAMES, tensors, strict=True)))
            self.apart_but_for_x = Apart(out, dict(zip(NAMES, [None, *tensors[1:]], strict=True)))
        self.inputs = w13.dtype if w13.dtype in FP8 else self.dtype
        kernel = kernel_for("fused_moe", x.device, self.inputs, quant, self.dtype, bool(up.preshuffled))
        operands = Operands(tensors)
        cast = partial(Tensor.to, dtype=self.dtype)

        def describe(first: int, packing: Packing, scales: Convert | None) -> WeightSizes:
            values, scale, _, order, _ = tensors[first : first + 5]
            for index, convert in ((first + 2, stacked), (first + 3, stacked), (first + 4, cast)):
                operands.table(index, convert)
            return WeightSizes(
                values=operands.matrix(first, cast if values.dtype in FLOATS else stacked, bool(packing.preshuffled)),
                scales=operands.scales(first + 1, scales, quant),
                order_length=0 if order is None else order.shape[1],
                **packing.scale_block(scale),
            )

        for index, convert in ((TOPK_IDS, as_ids), (TOPK_WEIGHTS, Tensor.float), (EXPERT_MAP, as_int32)):
            operands.table(index, convert)
        call = Call(
            x=operands.matrix(X, cast),
            w13=describe(W13, up, up_scales),
            w2=describe(W2, down, down_scales),
            tokens=len(x),
            top_k=topk_ids.shape[1],
            experts=len(w13),
            global_experts=0 if expert_map is None else len(expert_map),
            int64_ids=topk_ids.dtype.itemsize == 8,
            hidden=x.shape[1],
            intermediate=self.intermediate,
            activation=options.activation,
            interleaved=options.interleaved,
            joint_blocks=joint,
            shard_start=start or 0,
            max_workgroups=options.max_workgroups,
            max_workspace_bytes=options.max_workspace_bytes,
            expected_rows=options.expected_rows,
            batch_invariant=options.batch_invariant,
            gated=options.gated,
            limit_after=options.limit_after,
            weigh_inputs=options.weigh_inputs,
            summed=options.summed,
            out_stride=strides_of(out[None]).stride if out is not None and self.in_place and options.summed else 0,
            parameters=parameters,
        )
        self.launch = Launch(kernel, call, operands, x.device)

    def run(self, tensors: Any) -> Tensor:
        out = self.allocate(self.shape)
        self.launch(out, tensors, self._bytes_to_write)
        return out

    def write(self, tensors: Any, out: Tensor) -> Tensor:
        if out.numel() == 0:
            return out
        is_x = self.may_be_x and out.data_ptr() == tensors[X].data_ptr()
        (self.apart_but_for_x if is_x else self.apart).check(out, tensors)
        if self.in_place:
            self.launch(out, tensors, self._bytes_to_write)
            torch.autograd.graph.increment_version(out)
        else:
            with torch.no_grad():
                out.copy_(self.run(tensors))
        return out

    def _bytes_to_write(self, tensors: Any) -> int:
        """For each slot the layer writes its activations and a result, in fp16 as float32. FP8 tokens are copied."""
        (tokens, hidden), experts, expert_map = tensors[X].shape, len(tensors[W13]), tensors[EXPERT_MAP]
        here = torch.arange(experts) if expert_map is None else (expert_map >= 0).nonzero()
        size, wide = self.inputs.itemsize, 4 if self.dtype == torch.float16 else 0
        slot = hidden * (wide or 2) + self.intermediate * (size + wide * (size - 1))
        return int(torch.isin(tensors[TOPK_IDS].long(), here).sum() * slot + (2 + size % 2) * tokens * hidden)


def _check_dtypes(x: Tensor, w13: Tensor, w2: Tensor, up: Packing, down: Packing, cast: bool) -> None:
    check_tensor("x", x, FLOATS if cast else HALVES)
    check_tensor("w13", w13, [torch.uint8] if up.format else [*(FLOATS if cast else [x.dtype]), *FP8], ("x", x))
    if up.kind(w13) != down.kind(w2):
        raise ValueError(f"w2 is {down.kind(w2)}, but w13 is {up.kind(w13)}")
    check_tensor("w2", w2, [w13.dtype], ("x", x))


def _check_shapes(
    x: Tensor, w13: Tensor, w2: Tensor, up: Packing, down: Packing, sorted_k: bool, shard_start: int | None, sides: int
) -> None:
    # A shard's four-bit values come in whole blocks, unless K was sorted or has just one.
    block = down.block if down.format and down.block != MAX_EXTENT and not sorted_k else 1
    lead = (shard_start or 0) % block
    if not (
        x.dim() == 2
        and w13.dim() == w2.dim() == 3
        and w13.shape[1] % sides == 0
        and w2.shape[:2] == (w13.shape[0], x.shape[1])
        and up.has_depth(w13, x.shape[1])
        and (
            down.has_depth(w2, depth := lead + w13.shape[1] // sides)
            or (shard_start is not None and 0 <= down.shape(w2)[2] - depth <= -depth % block)
        )
    ):
        whole = ", with all of the block that shard_start is in" if lead else ""
        expected = f"x must be [tokens, H], w13 [experts, {'2 ' * (sides - 1)}I, H] and w2 [experts, H, I]{whole}"
        hint = "; a shard whose w2 holds whole blocks needs shard_start" if block > 1 and shard_start is None else ""
        raise ValueError(
            f"{expected}, but they are {list(x.shape)}, {list(up.shape(w13))} and {list(down.shape(w2))}{hint}"
        )


def _check_routing(x: Tensor, topk_ids: Tensor, expert_map: Tensor | None) -> None:
    check_tensor("topk_ids", topk_ids, INTEGERS, ("x", x))
    if topk_ids.dim() != 2 or topk_ids.shape[0] != x.shape[0]:
        raise ValueError(f"topk_ids has shape {list(topk_ids.shape)}, but must have [{x.shape[0]}, top_k]")
    if expert_map is not None:
        check_tensor("expert_map", expert_map, INTEGERS, ("x", x))
        if expert_map.dim() != 1 or expert_map.shape[0] == 0:
            raise ValueError(f"expert_map has shape {list(expert_map.shape)}, but must have one entry for each expert")


def _check_sizes(x: Tensor, w13: Tensor, width: int, top_k: int, expert_map: Tensor | None, shard_start: int) -> None:
    (tokens, hidden), (experts, rows, _) = x.shape, w13.shape
    slots = tokens * max(top_k, 1)
    check_limits(
        ("the number of experts", max(experts, 0 if expert_map is None else len(expert_map)), MAX_GROUPS),
        ("top_k", top_k, MAX_TOP_K),
        ("H", hidden, MAX_LAYER_WIDTH),
        ("I", width, MAX_LAYER_WIDTH),
        ("shard_start", shard_start, MAX_LAYER_WIDTH),
        ("tokens times top_k", slots, MAX_EXTENT),
        ("tokens times top_k times the wider of H and 2 I", slots * max(hidden, 2 * width), MAX_LAYER_ELEMENTS),
        ("top_k times the wider of H and 2 I", top_k * max(hidden, 2 * width), MAX_TOKEN_ELEMENTS),
        ("the size of w13", experts * rows * hidden, MAX_ELEMENTS),
    )
