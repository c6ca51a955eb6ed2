"""What batch invariance and fp16's float32 intermediates cost. Each field has the variant first, then the default."""

import dataclasses
from functools import partial

import torch

import quilt_gemm
from bench import contenders, four_bit, layer
from bench.contenders import Contender
from bench.four_bit import FourBitProblem
from bench.layer import LayerProblem
from bench.problem import Problem


def invariant(p: Problem) -> list[Contender]:
    def contender(batch_invariant: bool) -> Contender:
        if isinstance(p, LayerProblem):
            return layer.quilt(p, batch_invariant)
        if isinstance(p, FourBitProblem):
            return next(four_bit.quilt(p, batch_invariant=batch_invariant))
        return next(contenders.quilt(p, batch_invariant=batch_invariant))

    return [dataclasses.replace(contender(True), name="invariant"), contender(False)]


def halves(p: LayerProblem) -> list[Contender]:
    """The layer with its weights widened to fp16, and to bf16."""

    def contender(name: str, dtype: torch.dtype) -> Contender:
        w13 = torch.stack([layer.widen(*expert, 2).to(dtype) for expert in zip(p.w13, p.w13_scale, strict=True)])
        w2 = torch.stack([layer.widen(*expert, 1).to(dtype) for expert in zip(p.w2, p.w2_scale, strict=True)])
        run = partial(quilt_gemm.fused_moe, p.a.to(dtype), w13, w2, p.topk_weights, p.topk_ids)
        return Contender(name, run, tolerance=0.016)

    return [contender("fp16", torch.float16), contender("bf16", torch.bfloat16)]
