"""Checks the tensors of fused_moe, and describes them to the kernels of either pass."""

import ctypes
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from quilt_gemm._checks import BLOCK, BYTES, check_tensor
from quilt_gemm._dtypes import FLOATS, SCALES, as_float32, as_ids, as_int32
from quilt_gemm._gemm_scales import Reading
from quilt_gemm._kernels import TYPES
from quilt_gemm._layer_checks import check_dtypes, check_routing, check_shapes, check_sizes
from quilt_gemm._layer_formats import ACTIVATION_FORMATS, layer_operands
from quilt_gemm._layer_scales import read_weight_scales
from quilt_gemm._library import Strides, integers
from quilt_gemm._operands import Operands, lies_transposed, stacked
from quilt_gemm._weights import FACTORS, ORDER, PARTS, SCALE, ZERO_POINTS, Packing

W13_BLOCKS = (None, "separate", "joint")
# These index a call's tensors. Each weight is its PARTS, and then its bias.
BIAS = len(PARTS)
X, TOPK_IDS, TOPK_WEIGHTS, EXPERT_MAP, W13, W2 = 0, 1, 2, 3, 4, 5 + BIAS
X_SCALE, ACTIVATION_SCALE, COUNTS, SHARED_WEIGHTS, PRE_ACTIVATIONS = range(W2 + BIAS + 1, W2 + BIAS + 6)
NAMES = (
    *("x", "topk_ids", "topk_weights", "expert_map"),
    *(name + part for name in ("w13", "w2") for part in (*PARTS, "_bias")),
    *("x_scale", "activation_scale", "counts", "shared_weights", "the pre-activations"),
)


class Options(NamedTuple):
    autocast: int  # these two are a dtype_index
    out_dtype: int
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
    shared_experts: int
    out_dtype_given: int  # otherwise it is that of `out`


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
        *integers("shared_experts narrow_x x_scale_token_stride x_scale_block_stride"),
        ("parameters", ctypes.c_float * 5),
    )


def split_fields(fields: Any) -> tuple[Options, Packing, Packing]:
    return Options(*fields[:-10]), Packing(*fields[-10:-5]), Packing(*fields[-5:])


def choices(tensors: Any, options: Options) -> int:
    return 1 if tensors[TOPK_IDS] is None else tensors[TOPK_IDS].shape[1] + options.shared_experts


def result_shape(tensors: Any, options: Options) -> tuple[int, ...]:
    tokens, hidden = tensors[X].shape
    summed = options.summed or tensors[COUNTS] is not None
    return (tokens, hidden) if summed else (tokens, choices(tensors, options), hidden)


def result_dtype(x: Tensor, options: Options) -> torch.dtype:
    if x.dtype in BYTES:
        return FLOATS[options.out_dtype] if options.out_dtype >= 0 else torch.bfloat16
    return FLOATS[options.autocast] if options.autocast >= 0 else x.dtype


class Layer:
    def __init__(self, tensors: Any, fields: Any) -> None:
        self.tensors, (self.options, up, down) = tensors, split_fields(fields)
        options, x, w13, w2 = self.options, tensors[X], tensors[W13], tensors[W2]
        start = options.shard_start if options.shard_start >= 0 else None
        check_dtypes(x, w13, w2, up, down, cast=options.autocast >= 0)
        sides = 2 if options.gated else 1
        check_shapes(x, w13, w2, up, down, tensors[W2 + ORDER] is not None, start, sides)
        self._check_routing()
        self.intermediate = w13.shape[1] // sides
        check_sizes(x, w13, self.intermediate, choices(tensors, options), tensors[EXPERT_MAP], start or 0)
        for first in (W13, W2):
            if (bias := tensors[first + BIAS]) is not None:
                check_tensor(NAMES[first + BIAS], bias, FLOATS, ("x", x), [tensors[first].shape[:2]])
        if tensors[W2 + BIAS] is not None and start:
            raise ValueError("w2_bias would count once for each shard; give it only to the one whose shard_start is 0")
        self.shape, self.dtype = result_shape(tensors, options), result_dtype(x, options)
        if options.out_dtype_given and FLOATS[options.out_dtype] != self.dtype:
            raise ValueError(f"out_dtype ({FLOATS[options.out_dtype]}) is for an 8-bit x, but x has {self.dtype}")

        w13_scale, w2_scale = tensors[W13 + SCALE], tensors[W2 + SCALE]
        up_scales, down_scales, self.joint = Reading(), Reading(), False
        if w13.dtype in BYTES:
            how = bool(options.interleaved), W13_BLOCKS[options.w13_blocks], start, sides
            up_scales, down_scales, self.joint = read_weight_scales(x, w13, w13_scale, w2_scale, *how)
        elif not up.format and (w13_scale is not None or w2_scale is not None):
            raise ValueError(f"w13_scale and w2_scale go with FP8 or int8, but w13 is {w13.dtype}")
        self.weights = {W13: (up, up_scales), W2: (down, down_scales)}
        parts = tuple((tensors[first : first + BIAS], packing) for first, (packing, _) in self.weights.items())
        wanted = ACTIVATION_FORMATS[options.activation_format]
        self.a, self.b = layer_operands(x, self.dtype, parts, up_scales.scales, wanted)
        self._check_activation_scales()
        whole = not (up.format or options.batch_invariant or (up_scales.scales.vary and (start or 0) % BLOCK))
        if up.preshuffled:
            self.b = self.b._replace(layout="Preshuffled")
        elif whole and lies_transposed(w13) and lies_transposed(w2):
            self.b = self.b._replace(layout="Transposed")

    def describe(self, parameters: Any) -> tuple[Call, Operands]:
        tensors, options = self.tensors, self.options
        operands, cast = Operands(tensors), partial(Tensor.to, dtype=self.dtype)
        x, topk_ids, _, expert_map = tensors[:W13]

        def describe_weights(first: int) -> WeightSizes:
            (packing, scales), order = self.weights[first], tensors[first + ORDER]
            for part in (ZERO_POINTS, ORDER, FACTORS, BIAS):
                operands.table(first + part, cast if part == BIAS else stacked)
            return WeightSizes(
                values=operands.matrix(first, cast if tensors[first].dtype in FLOATS else stacked, self.b.layout),
                scales=operands.scales(first + SCALE, scales.convert, self.b),
                order_length=0 if order is None else order.shape[1],
                **packing.scale_block(tensors[first + SCALE], self.a),
            )

        operands.table(TOPK_IDS, as_ids)
        for index in (EXPERT_MAP, COUNTS):
            operands.table(index, as_int32)
        for index in (TOPK_WEIGHTS, SHARED_WEIGHTS, ACTIVATION_SCALE):
            operands.table(index, as_float32)
        x_scale = operands.anywhere(X_SCALE, as_float32)
        strides = [] if x_scale is None else [s * (n > 1) for s, n in zip(x_scale.stride(), x_scale.shape, strict=True)]
        token_stride, block_stride, *_ = *strides, 0, 0
        call = Call(
            x=operands.matrix(X, stacked if x.dtype in BYTES else cast),
            w13=describe_weights(W13),
            w2=describe_weights(W2),
            tokens=len(x),
            top_k=1 if topk_ids is None else topk_ids.shape[1],
            experts=len(tensors[W13]) - options.shared_experts,
            global_experts=0 if expert_map is None else len(expert_map),
            int64_ids=topk_ids is not None and topk_ids.dtype.itemsize == 8,
            hidden=x.shape[1],
            intermediate=self.intermediate,
            joint_blocks=self.joint,
            shard_start=max(options.shard_start, 0),
            narrow_x=x.dtype in BYTES,
            x_scale_token_stride=token_stride,
            x_scale_block_stride=block_stride,
            parameters=tuple(parameters),
            **{name: getattr(options, name) for name in _PASSED_ON},
        )
        return call, operands

    def _check_routing(self) -> None:
        (x, topk_ids, topk_weights, expert_map, w13), options = self.tensors[: W13 + 1], self.options
        shared = options.shared_experts
        if (counts := self.tensors[COUNTS]) is None:
            check_routing(x, topk_ids, expert_map)
            if topk_weights is not None or options.summed or options.weigh_inputs:
                check_tensor("topk_weights", topk_weights, FLOATS, ("x", x), [topk_ids.shape])
        elif len(counts) != len(w13) or expert_map is not None or shared:
            raise ValueError(
                f"counts needs an entry for each of the {len(w13)} experts, and no expert_map or shared_experts"
            )
        if shared > len(w13):
            raise ValueError(f"shared_experts ({shared}) is more than the {len(w13)} matrices of w13")
        if self.tensors[SHARED_WEIGHTS] is not None:
            check_tensor("shared_weights", self.tensors[SHARED_WEIGHTS], FLOATS, ("x", x), [(len(x), shared)])

    def _check_activation_scales(self) -> None:
        x, one = self.tensors[X], [(), (1,), (1, 1)]
        if x.dtype in BYTES:
            each = [(len(x),), (len(x), 1), (len(x), -(-x.shape[1] // BLOCK))]
            check_tensor("x_scale", self.tensors[X_SCALE], SCALES, ("x", x), [*one, *each])
        for index in (X_SCALE, ACTIVATION_SCALE)[x.dtype in BYTES :]:
            if self.tensors[index] is None:
                continue
            if self.a.type not in [TYPES[dtype] for dtype in BYTES]:
                raise ValueError(f"{NAMES[index]} goes with an activation_format of 'fp8' or 'int8'")
            check_tensor(NAMES[index], self.tensors[index], SCALES, ("x", x), one)


_PASSED_ON = (
    *("activation", "interleaved", "gated", "limit_after", "weigh_inputs", "summed", "shared_experts"),
    *("max_workgroups", "max_workspace_bytes", "expected_rows", "batch_invariant"),
)
