"""The layer as users assemble it: a peer's products, with glue from torch.compile. Their sorting is not timed."""

import importlib
import importlib.util
from collections.abc import Iterator

import torch
from torch import Tensor

from bench.contenders import Contender
from bench.layer import TOLERANCE, LayerProblem, quilt
from bench.problem import BLOCK

torch._dynamo.config.cache_size_limit = 1024  # the glue is compiled for each shape


def _quantize(x: Tensor) -> tuple[Tensor, Tensor]:
    """The scales come column by column, as DeepGEMM wants them."""
    blocks = x.float().unflatten(1, (-1, BLOCK))
    scales = blocks.abs().amax(2).clamp(min=1e-12) / 448
    return (blocks / scales[..., None]).flatten(1).to(torch.float8_e4m3fn), scales.T.contiguous().T


@torch.compile(dynamic=False)
def _gather(x: Tensor, tokens: Tensor | None) -> tuple[Tensor, Tensor]:
    return _quantize(x if tokens is None else x[tokens])


@torch.compile(dynamic=False)
def _activate(products: Tensor) -> tuple[Tensor, Tensor]:
    gate, up = products.float().chunk(2, 1)
    return _quantize(torch.nn.functional.silu(gate) * up)


@torch.compile(dynamic=False)
def _combine(results: Tensor, places: Tensor, weights: Tensor) -> Tensor:
    return (results[places].float() * weights[..., None]).sum(1).to(results.dtype)


def _sort(p: LayerProblem, alignment: int) -> tuple[Tensor, Tensor]:
    """For each row of the padded order, its expert and its slot; or else -1 and the number of slots."""
    owners = [owner for g, rows in enumerate(p.rows) for owner in [g] * rows + [-1] * (-rows % alignment)]
    experts = torch.tensor(owners, dtype=torch.int32, device=p.a.device)
    slots = torch.full_like(experts, p.topk_ids.numel())
    slots[experts >= 0] = p.topk_ids.flatten().argsort(stable=True).int()
    return experts, slots


def deepgemm(p: LayerProblem) -> Iterator[Contender]:
    if not importlib.util.find_spec("deep_gemm"):
        return
    library = importlib.import_module("deep_gemm")

    def aligned(alignment: int) -> Contender:
        experts, slots = _sort(p, alignment)
        tokens = slots // p.topk_ids.shape[1] % p.tokens
        places = slots.argsort()[: p.topk_ids.numel()].view_as(p.topk_ids)

        def product(a: tuple[Tensor, Tensor], b: Tensor, b_scale: Tensor) -> Tensor:
            out = p.a.new_empty(len(experts), b.shape[1])
            library.m_grouped_fp8_gemm_nt_contiguous(a, (b, b_scale), out, experts)
            return out

        def run() -> Tensor:
            library.set_mk_alignment_for_contiguous_layout(alignment)
            results = product(_activate(product(_gather(p.a, tokens), p.w13, p.w13_scale)), p.w2, p.w2_scale)
            return _combine(results, places, p.topk_weights)

        return Contender(f"deepgemm/contiguous{alignment}", run, tolerance=TOLERANCE)

    yield from (aligned(128), aligned(64))


def triton(p: LayerProblem) -> Iterator[Contender]:
    if not importlib.util.find_spec("triton"):
        return
    from bench.triton_moe import product

    rows = 16 if max(p.rows) <= 16 else 64
    experts, slots = _sort(p, rows)
    places = torch.arange(p.topk_ids.numel(), device=p.a.device).view_as(p.topk_ids)

    def run() -> Tensor:
        routing = experts, slots, places.numel(), rows
        activated = _activate(product(_gather(p.a, None), p.w13, p.w13_scale, *routing))
        return _combine(product(activated, p.w2, p.w2_scale, *routing), places, p.topk_weights)

    yield Contender("triton", run, tolerance=TOLERANCE)


def everyone(p: LayerProblem) -> list[Contender]:
    has_peers = p.hidden % BLOCK == 0 and p.intermediate % BLOCK == 0 and p.w2.dtype == torch.float8_e4m3fn
    return [quilt(p), *([*deepgemm(p), *triton(p)] if has_peers else [])]
