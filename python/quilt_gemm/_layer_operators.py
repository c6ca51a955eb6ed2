"""The operators through which autograd and torch.compile see fused_moe, with its backward pass."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from quilt_gemm._checks import BLOCK
from quilt_gemm._dtypes import FLOATS
from quilt_gemm._gradients import refusal, with_gaps, without_gaps
from quilt_gemm._kernels import plain_kernel
from quilt_gemm._layer import (
    ACTIVATION_SCALE,
    BIAS,
    NAMES,
    PRE_ACTIVATIONS,
    TOPK_IDS,
    TOPK_WEIGHTS,
    W2,
    W13,
    X_SCALE,
    Layer,
    X,
    result_dtype,
    result_shape,
    split_fields,
)
from quilt_gemm._layer_plan import LayerPlan
from quilt_gemm._operands import lies_transposed
from quilt_gemm._plan import Launch, plan_for
from quilt_gemm._weights import SCALE, Packing
from quilt_gemm._widen import widen

_LEARNED = (X, W13, W2, W13 + BIAS, W2 + BIAS, TOPK_WEIGHTS)  # in the order of MoeGradients


def _run(tensors: Any, options: Sequence[int], parameters: Sequence[float]) -> Tensor:
    return plan_for(LayerPlan, (*tensors, None, None), (tuple(parameters), tuple(options))).run(tensors)


def _empty_result(tensors: Any, fields: Sequence[int]) -> Any:
    options = split_fields(fields)[0]
    return tensors[X].new_empty(result_shape(tensors, options), dtype=result_dtype(tensors[X], options))


def _empty_pre_activations(tensors: Any, fields: Sequence[int]) -> Any:
    """Those of a float16 layer may be out of its range."""
    dtype = result_dtype(tensors[X], split_fields(fields)[0])
    shape = tensors[TOPK_IDS].numel(), tensors[W13].shape[1]
    return tensors[X].new_empty(shape, dtype=dtype if dtype == torch.bfloat16 else torch.float32)


@torch.library.custom_op("quilt::fused_moe", mutates_args=[])
def run_layer(tensors: Sequence[Tensor | None], options: Sequence[int], parameters: Sequence[float]) -> Tensor:
    return _run(tensors, options, parameters)


@run_layer.register_fake
def _(tensors: Any, options: Sequence[int], _parameters: Sequence[float]) -> Any:
    return _empty_result(tensors, options)


@torch.library.custom_op("quilt::fused_moe_forward", mutates_args=[])
def run_forward(
    given: Sequence[Tensor], places: Sequence[int], options: Sequence[int], parameters: Sequence[float]
) -> tuple[Tensor, Tensor]:
    """This also returns w13 x for each slot that is not skipped."""
    tensors = with_gaps(given, places, PRE_ACTIVATIONS)
    kept = _empty_pre_activations(tensors, options)
    return _run([*tensors, kept], options, parameters), kept


@run_forward.register_fake
def _(given: Any, places: Sequence[int], options: Sequence[int], _parameters: Sequence[float]) -> Any:
    tensors = with_gaps(given, places, PRE_ACTIVATIONS)
    return _empty_result(tensors, options), _empty_pre_activations(tensors, options)


def _empty_gradients(gradient: Tensor, tensors: Any, wanted: Sequence[int], transposed: bool) -> list[Tensor]:
    def like(index: int) -> Tensor:
        shape = tensors[index].mT.shape if transposed and index in (W13, W2) else tensors[index].shape
        return gradient.new_empty(shape, dtype=torch.float32 if index == TOPK_WEIGHTS else gradient.dtype)

    return [like(index) for index in wanted]


def _widened(layer: Layer, first: int) -> Tensor:
    (packing, (block, convert)), parts = layer.weights[first], list(layer.tensors[first : first + BIAS])
    if block.rows:
        parts[SCALE] = convert(parts[SCALE])
    width, options = layer.intermediate, layer.options
    if block.rows == BLOCK and first == W13 and options.gated and not layer.joint and width % BLOCK:
        rows = torch.arange(2 * width, device=parts[SCALE].device)  # the ups start a new block
        owners = rows % width // BLOCK + rows // width * (parts[SCALE].shape[1] // 2)
        block, parts[SCALE] = block._replace(rows=1), parts[SCALE][:, owners]
    return widen(parts, packing, block, layer.shape[-1] if first == W13 else width, layer.dtype)


@torch.library.custom_op("quilt::fused_moe_backward", mutates_args=[])
def _run_backward(
    gradient: Tensor,
    kept: Sequence[Tensor],
    places: Sequence[int],
    options: Sequence[int],
    parameters: Sequence[float],
    wanted: Sequence[int],
    transposed: bool,
) -> list[Tensor]:
    """Quantized weights are widened, and the rounding of activations is taken for the identity."""
    tensors = with_gaps(kept, places, len(NAMES))
    given, plain = Layer(tensors, options), list(tensors)
    for first in (W13, W2):
        plain[first : first + BIAS] = _widened(given, first), *[None] * (BIAS - 1)
    plain[X_SCALE] = plain[ACTIVATION_SCALE] = None
    layer = Layer(plain, [*given.options._replace(activation_format=0), *Packing(), *Packing()])
    layer.b = layer.b._replace(layout="Transposed" * transposed)
    call, operands = layer.describe(parameters)
    results = _empty_gradients(gradient, tensors, wanted, transposed)
    outputs = [dict(zip(wanted, results, strict=True)).get(index) for index in _LEARNED]
    operands.tensors += outputs
    kernel = plain_kernel("fused_moe_backward", gradient.device, layer.dtype, layer.b.layout)
    launch = Launch(kernel, call, operands, gradient.device)
    launch(gradient.resolve_neg().contiguous(), [*plain, *outputs], lambda _: 4 * sum(each.nbytes for each in results))
    return results


@_run_backward.register_fake
def _(gradient: Tensor, kept: Any, places: Any, _options: Any, _parameters: Any, wanted: Any, transposed: bool) -> Any:
    return _empty_gradients(gradient, with_gaps(kept, places, len(NAMES)), wanted, transposed)


def _keep(ctx: Any, inputs: Any, output: Any) -> None:
    tensors, ctx.places, ctx.options, ctx.parameters = inputs
    ctx.mark_non_differentiable(output[1])
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*tensors, output[1])


def _backward(ctx: Any, gradient: Tensor | None, _unused: Any) -> Any:
    if gradient is None:
        return [None] * len(ctx.places), None, None, None
    tensors = with_gaps(ctx.saved_tensors, [*ctx.places, PRE_ACTIVATIONS], len(NAMES))
    needs = with_gaps(ctx.needs_input_grad[0], ctx.places, len(NAMES))
    gradients: list[Tensor | None] = [None] * len(tensors)
    frozen = tensors[W13].dtype not in FLOATS or split_fields(ctx.options)[1].preshuffled
    wanted = [index for index in _LEARNED if needs[index] and not (frozen and index in (W13, W2))]
    transposed = bool(not frozen and lies_transposed(tensors[W13]) and lies_transposed(tensors[W2]))
    results = _run_backward(gradient, *without_gaps(tensors), ctx.options, ctx.parameters, wanted, transposed)
    for index, result in zip(wanted, results, strict=True):
        gradients[index] = result.mT if transposed and index in (W13, W2) else result
    for index, name in enumerate(NAMES):
        if needs[index] and gradients[index] is None:
            gradients[index] = refusal("fused_moe", f"for {name} of a quantized layer", gradient, tensors[index])
    return [gradients[place] for place in ctx.places], None, None, None


run_forward.register_autograd(_backward, setup_context=_keep)
