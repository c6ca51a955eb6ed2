"""The layers that servers run: vLLM's Triton and Marlin ones, triton_kernels and Humming, as of vLLM 0.26.

Everything from the tokens and their given routing to the weighted sum is timed. Packing and padding are not.
"""

import importlib
import importlib.util
import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from bench.contenders import Contender
from bench.problem import BLOCK
from bench.served import ServedProblem, quilt


def _vllm(module: str) -> Any:
    return importlib.import_module(f"vllm.model_executor.layers.{module}")


def _activation(p: ServedProblem) -> Any:
    return _vllm("fused_moe.activation").MoEActivation("swigluoai" if p.gpt_oss else "silu")


def _triton_fp8(p: ServedProblem) -> Callable[[], Tensor]:
    """This form, unlike fused_experts, quantizes in its activation's kernel."""
    config, (tokens, top_k), blocks = _vllm("fused_moe.config"), p.topk_ids.shape, [BLOCK, BLOCK]
    sizes = p.groups, top_k, p.hidden, p.intermediate, p.groups, p.groups
    alone = config.RoutingMethodType.TopK, config.FusedMoEParallelConfig.make_no_parallel()
    experts = _vllm("fused_moe.experts.triton_moe").TritonExperts(
        config.FusedMoEConfig(*sizes, _activation(p), p.a.device, *alone, p.a.dtype),
        config.fp8_w8a8_moe_quant_config(p.w13_scale, p.w2_scale, block_shape=blocks),
    )

    def run() -> Tensor:
        out, scratch = torch.empty_like(p.a), p.a.new_empty(2, tokens, top_k, max(p.hidden, 2 * p.intermediate))
        a, scales = _vllm("fused_moe.utils").moe_kernel_quantize_input(p.a, None, p.w13.dtype, False, blocks)
        routing = p.topk_weights, p.topk_ids, _activation(p), p.groups, None
        experts.apply(out, a, p.w13, p.w2, *routing, scales, None, *scratch, None, False)
        return out

    return run


def triton(p: ServedProblem) -> Iterator[Contender]:
    """vLLM files its tuned settings for these layers under the H200's name, so they are tried beside its defaults."""
    if p.gpt_oss:
        return
    module, quant = _vllm("fused_moe.fused_moe"), None
    if p.weights == "int4":
        quant = _vllm("fused_moe.config").int4_w4a16_moe_quant_config(p.w13_scale, p.w2_scale, block_shape=[0, BLOCK])
    run = partial(module.fused_experts, p.a, p.w13, p.w2, p.topk_weights, p.topk_ids, quant_config=quant)
    layer = _triton_fp8(p) if p.weights == "fp8" else run
    yield Contender("vllm_triton/default", layer, tolerance=p.tolerance)

    kind = {"bf16": "", "fp8": ",dtype=fp8_w8a8,block_shape=[128,128]", "int4": ",dtype=int4_w4a16"}[p.weights]
    name = f"E={p.groups},N={p.intermediate},device_name=NVIDIA_H200{kind}.json"
    if (path := Path(module.__file__).with_name("configs") / name).exists():
        settings = {int(key): value for key, value in json.loads(path.read_text()).items() if key.isdigit()}
        nearest = settings[min(settings, key=lambda tokens: abs(tokens - p.tokens))]

        def tuned() -> Tensor:
            with _vllm("fused_moe").override_config(nearest):
                return layer()

        yield Contender("vllm_triton/tuned", tuned, tolerance=p.tolerance)


def marlin(p: ServedProblem) -> Iterator[Contender]:
    utils, types = _vllm("quantization.utils.marlin_utils"), importlib.import_module("vllm.scalar_type").scalar_types
    a, w13_bias, w2_bias = p.a, None, None
    if p.w13_bias is not None and p.w2_bias is not None:
        more_h, more_i = -p.hidden % 256, -p.intermediate % 128
        a = pad(p.a, (0, more_h))
        prepare = _vllm("quantization.utils.marlin_utils_fp4").prepare_moe_mxfp4_layer_for_marlin
        w13, w2, w13_scale, w2_scale, w13_bias, w2_bias = prepare(
            SimpleNamespace(params_dtype=a.dtype),
            pad(p.w13, (0, more_h // 2, 0, 2 * more_i)),
            pad(p.w2, (0, more_i // 2, 0, more_h)),
            pad(p.w13_scale, (0, more_h // 32, 0, 2 * more_i), value=127),
            pad(p.w2_scale, (0, more_i // 32, 0, more_h), value=127),
            pad(p.w13_bias, (0, 2 * more_i)),
            pad(p.w2_bias, (0, more_h)),
        )
    elif p.weights == "int4":

        def pack(values: Tensor, scales: Tensor) -> tuple[Tensor, Tensor]:
            n, k, words = values.shape[1], 2 * values.shape[2], values.view(torch.int32).mT.contiguous()
            repack = importlib.import_module("vllm._custom_ops").gptq_marlin_moe_repack
            packed = repack(words, words.new_empty(p.groups, 0), k, n, 4)
            return packed, utils.marlin_moe_permute_scales(scales.mT.contiguous(), k, n, BLOCK)

        (w13, w13_scale), (w2, w2_scale) = pack(p.w13, p.w13_scale), pack(p.w2, p.w2_scale)
    else:
        return
    run = partial(
        _vllm("fused_moe.experts.marlin_moe").fused_marlin_moe,
        *(a, w13, w2, w13_bias, w2_bias, w13_scale, w2_scale, p.topk_weights, p.topk_ids),
        quant_type_id=(types.float4_e2m1f if p.gpt_oss else types.uint4b8).id,
        activation=_activation(p),
        workspace=utils.marlin_make_workspace_new(a.device, 4),
    )
    yield Contender("marlin", run, lambda result: result[:, : p.hidden], p.tolerance)


def triton_kernels(p: ServedProblem) -> Iterator[Contender]:
    """Its activation takes gates and ups in pairs."""
    if p.weights not in ("bf16", "mxfp4"):
        return
    importlib.import_module("vllm.utils.import_utils").import_triton_kernels()
    glue = _vllm("fused_moe.experts.gpt_oss_triton_kernels_moe")
    ogs = importlib.import_module("triton_kernels.matmul_ogs")

    def prepare(values: Tensor, scales: Tensor, bias: Tensor | None) -> Callable[..., Tensor]:
        if bias is None:
            return partial(ogs.matmul_ogs, w=values.mT, bias=None)
        swizzled, flex, exponents = _vllm("quantization.utils.mxfp4_utils")._swizzle_mxfp4(values, scales)
        precision = ogs.PrecisionConfig(weight_scale=exponents, flex_ctx=ogs.FlexCtx(rhs_data=flex))
        return partial(ogs.matmul_ogs, w=swizzled, bias=bias.float(), precision_config=precision)

    if p.gpt_oss:
        w13, gate = p.w13, ogs.FnSpecs("swiglu", glue.triton_kernels.swiglu.swiglu_fn, ("alpha", "limit"))
    else:
        w13 = torch.stack(p.w13.chunk(2, 1), 2).flatten(1, 2)
        gate = ogs.FnSpecs("silu", importlib.import_module("bench.triton_moe").silu_of_pairs, ())
    activation = ogs.FusedActivation(gate, (1.702, 7.0) if p.gpt_oss else (), 2)
    up, down = prepare(w13, p.w13_scale, p.w13_bias), prepare(p.w2, p.w2_scale, p.w2_bias)
    ids, order = p.topk_ids.sort(1)  # it wants each token's experts in order
    weights = p.topk_weights.gather(1, order)

    def run() -> Tensor:
        routing, gather, scatter = glue.make_routing_data(ids, weights, p.groups)
        activated = up(p.a, routing_data=routing, gather_indx=gather, fused_activation=activation)
        return down(activated, routing_data=routing, scatter_indx=scatter, gammas=routing.gate_scal)

    yield Contender("triton_kernels", run, tolerance=p.tolerance)


def _humming_product(p: ServedProblem, values: Tensor, scales: Tensor, bias: Tensor | None) -> Any:
    fp8 = {"dtype": "float8e4m3", "group_size": BLOCK}
    weights, inputs = {
        "fp8": ({**fp8, "group_size_n": BLOCK}, fp8),
        "int4": ({"dtype": "uint4", "group_size": BLOCK}, None),
        "mxfp4": ({"dtype": "float4e2m1", "group_size": 32, "scale_dtype": "float8e8m0"}, None),
    }[p.weights]
    n, k = values.shape[1], values.shape[2] * (1 if inputs else 2)
    with values.device:
        product = importlib.import_module("humming.layer").HummingLayer(
            n, k, weights, inputs, 256, 128, p.groups, has_bias=bias is not None, torch_dtype=p.a.dtype
        )
    tensors = {"weight": values.view(torch.int32), "weight_scale": scales.view(product.weight_scale.dtype)}
    product.load_from_tensors(tensors if bias is None else {**tensors, "bias": bias})
    product.transform()
    return product


def humming(p: ServedProblem) -> Iterator[Contender]:
    """Its products go by sorted ids or on sorted rows, with vLLM's kernels around them."""
    if p.weights == "bf16" or not importlib.util.find_spec("humming"):
        return
    up, down = _humming_product(p, p.w13, p.w13_scale, p.w13_bias), _humming_product(p, p.w2, p.w2_scale, p.w2_bias)
    slots, top_k, permuting = p.topk_ids.numel(), p.topk_ids.shape[1], _vllm("fused_moe.moe_permute_unpermute")

    def tuning(product: Any, kind: str) -> Any:
        ranges = importlib.import_module("humming.tune").get_heuristics_config(product.humming_config, gemm_type=kind)
        return next(config for low, high, config in ranges if low < slots <= high)

    def experts(kind: str) -> Callable[..., Tensor]:
        shared = {"valid_shape_m": slots, "compute_config": json.dumps({"gemm_type": kind})}
        first, second = (partial(each, tuning_config=json.dumps(tuning(each, kind)), **shared) for each in (up, down))

        def run(a: Tensor, top_k: int, first_rows: dict[str, Tensor], second_rows: dict[str, Tensor]) -> Tensor:
            activated, pairs = p.a.new_empty(slots, p.intermediate), first(a, top_k=top_k, **first_rows)
            _vllm("fused_moe.activation").apply_moe_activation(_activation(p), activated, pairs)
            results: Tensor = second(activated, **second_rows)
            return results.view(p.tokens, -1, p.hidden)

        return run

    def sort(block: int) -> dict[str, Tensor]:
        tables = _vllm("fused_moe.moe_align_block_size").moe_align_block_size(p.topk_ids, block, p.groups)
        return dict(zip(("sorted_ids", "expert_ids", "num_tokens_padded"), tables, strict=True))

    by_ids, by_offsets = experts("indexed"), experts("grouped_contiguous")
    first_block, second_block = (tuning(each, "indexed")["block_shape"][0] for each in (up, down))
    second_order = sort(second_block)  # its tiles may have another height; only one sort is timed

    def indexed() -> Any:
        results = by_ids(p.a, top_k, sort(first_block), second_order)
        return _vllm("fused_moe.moe_fused_mul_sum").moe_fused_mul_sum(results, p.topk_weights)

    def grouped() -> Tensor:
        (rows, _, offsets, places, _), out = (
            permuting.moe_permute(p.a, None, p.topk_ids, p.groups),
            torch.empty_like(p.a),
        )
        layout = {"expert_layout": offsets}
        permuting.moe_unpermute(out, by_offsets(rows, 1, layout, layout), p.topk_weights, places, offsets)
        return out

    yield Contender("humming/indexed", indexed, tolerance=p.tolerance)
    if p.tokens >= 512:
        yield Contender("humming/grouped", grouped, tolerance=p.tolerance)


def everyone(p: ServedProblem) -> list[Contender]:
    rivals = (triton, marlin, triton_kernels, humming) if importlib.util.find_spec("vllm") else ()
    return [quilt(p), *(contender for rival in rivals for contender in rival(p))]
