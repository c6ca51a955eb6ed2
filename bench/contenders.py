"""Quilt and its peers. Each gets the same numbers, already in the layout that it likes best."""

import importlib
import importlib.util
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import ModuleType

import torch
from torch import Tensor

import quilt_gemm
from bench.problem import BLOCK, LOOSE_TOLERANCE, TOLERANCE, Problem


@dataclass(frozen=True)
class Contender:
    name: str  # "library" or "library/mode"
    run: Callable[[], Tensor]
    live_rows: Callable[[Tensor], Tensor] = lambda result: result
    tolerance: float = TOLERANCE


def quilt(p: Problem, preset: str | None = None, batch_invariant: bool = False) -> Iterator[Contender]:
    out, offsets = p.new_output(), p.offsets if p.groups > 1 else None
    a_scale, b_scale = (None, None) if p.mode == "bf16" else (p.a_scale, p.b_scale)
    yield Contender(
        preset or "quilt",
        lambda: quilt_gemm.grouped_gemm(
            p.a, p.b, offsets, a_scale=a_scale, b_scale=b_scale, out=out, preset=preset, batch_invariant=batch_invariant
        ),
    )


def pytorch(p: Problem) -> Iterator[Contender]:
    """With one group these are cuBLAS. PyTorch has no grouped product with block scales."""
    bf16 = torch.bfloat16

    def rowcol(fast: bool) -> Tensor:
        if p.groups == 1:
            return torch._scaled_mm(p.a, p.b[0].T, p.a_scale[:, None], p.b_scale, out_dtype=bf16, use_fast_accum=fast)
        return torch._scaled_grouped_mm(
            p.a, p.b.mT, p.a_scale, p.b_scale, p.offsets, out_dtype=bf16, use_fast_accum=fast
        )

    if p.mode == "rowcol":
        yield Contender("pytorch/promoted", lambda: rowcol(False))
        yield Contender("pytorch/fast", lambda: rowcol(True), tolerance=LOOSE_TOLERANCE)
    elif p.mode == "blocks" and p.groups == 1 and p.n % BLOCK == p.k % (4 * BLOCK) == 0:
        padding = (0, 0, 0, -p.m % 4)  # cuBLASLt takes rows in fours, and their scales column by column
        a = torch.nn.functional.pad(p.a.view(torch.uint8), padding).view(p.a.dtype)
        scales = torch.nn.functional.pad(p.a_scale, padding).T.contiguous().T, p.b_scale[0].T
        yield Contender(
            "cublaslt", lambda: torch._scaled_mm(a, p.b[0].T, *scales, out_dtype=bf16), lambda out: out[: p.m]
        )
    elif p.mode == "bf16" and p.groups == 1:
        yield Contender("pytorch", lambda: p.a @ p.b[0].T)
    elif p.mode == "bf16":
        yield Contender("pytorch", lambda: torch._grouped_mm(p.a, p.b.mT, p.offsets))


def deepgemm(p: Problem) -> Iterator[Contender]:
    if p.mode != "blocks" or p.n % BLOCK or p.k % BLOCK or not importlib.util.find_spec("deep_gemm"):
        return
    library = importlib.import_module("deep_gemm")
    device = p.a.device
    if p.groups == 1:
        a, out, _ = _pad(library, p, torch.ones(p.m, dtype=torch.bool, device=device))
        yield Contender("deepgemm/dense", lambda: (library.fp8_gemm_nt(a, (p.b[0], p.b_scale[0]), out), out)[1])
        return

    def contiguous(alignment: int) -> Contender:
        owners = [owner for g, rows in enumerate(p.rows) for owner in [g] * rows + [-1] * (-rows % alignment)]
        ids = torch.tensor(owners, dtype=torch.int32, device=device)
        a, out, live_rows = _pad(library, p, ids >= 0)

        def run() -> Tensor:
            library.set_mk_alignment_for_contiguous_layout(alignment)
            library.m_grouped_fp8_gemm_nt_contiguous(a, (p.b, p.b_scale), out, ids)
            return out

        return Contender(f"deepgemm/contiguous{alignment}", run, live_rows)

    def masked() -> Contender:
        counts = torch.tensor(p.rows, dtype=torch.int32, device=device)
        capacity = -(-max(p.rows) // BLOCK) * BLOCK
        a, out, live_rows = _pad(library, p, torch.arange(capacity, device=device) < counts[:, None])

        def run() -> Tensor:
            library.m_grouped_fp8_gemm_nt_masked(a, (p.b, p.b_scale), out, counts, max(p.m // p.groups, 1))
            return out

        return Contender("deepgemm/masked", run, live_rows)

    yield from (contiguous(128), contiguous(64), masked())


def aiter(p: Problem) -> Iterator[Contender]:
    """AITER's grouped products come only inside its fused layer, so this is a loop over its dense ones."""
    if p.mode == "bf16" or not importlib.util.find_spec("aiter"):
        return
    library = importlib.import_module("aiter")
    product = library.gemm_a8w8_blockscale if p.mode == "blocks" else library.gemm_a8w8
    a_scale, b_scale = (p.a_scale, p.b_scale) if p.mode == "blocks" else (p.a_scale[:, None], p.b_scale[..., None])
    operands = [(p.a[p.span(g)], p.b[g], a_scale[p.span(g)], b_scale[g]) for g in range(p.groups) if p.rows[g]]
    results: list[Tensor] = []

    def run() -> Tensor:
        results[:] = [product(*group, dtype=torch.bfloat16) for group in operands]
        return results[-1]

    yield Contender("aiter/loop", run, lambda _: torch.cat(results))


def _pad(
    library: ModuleType, p: Problem, live: Tensor
) -> tuple[tuple[Tensor, Tensor], Tensor, Callable[[Tensor], Tensor]]:
    """Spread the rows over the places where `live` is true, with zeros between."""
    a, scales = p.a.view(torch.uint8).new_zeros(*live.shape, p.k), p.a_scale.new_ones(*live.shape, p.k // BLOCK)
    a[live], scales[live] = p.a.view(torch.uint8), p.a_scale
    operand = a.view(p.a.dtype), library.get_mn_major_tma_aligned_tensor(scales)
    return operand, p.new_output(*live.shape), lambda result: result[live]


def everyone(p: Problem) -> list[Contender]:
    return [*quilt(p), *deepgemm(p), *aiter(p), *pytorch(p)]
