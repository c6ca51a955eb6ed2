"""Four-bit weights: random checkpoints, and the contenders that take them."""

import importlib
import importlib.util
from collections.abc import Iterator

import torch
from torch import Tensor

import quilt_gemm
from bench.contenders import Contender
from bench.problem import BLOCK, LOOSE_TOLERANCE, Problem

MODES = ("int4", "mxfp4")


class FourBitProblem(Problem):
    """int4 has blocks of 128 and zero points. These are all 8, the only one that Marlin has, but Quilt reads them.

    K must be a multiple of 32.
    """

    def _make_operands(self, device: str) -> None:
        def codes(low: int, high: int, *shape: int) -> Tensor:
            return torch.randint(low, high, (self.groups, self.n, *shape), dtype=torch.uint8, device=device)

        # Both types of 16 bits hold these activations and scales, so that every peer can have its own.
        self.a = torch.randn(self.m, self.k, dtype=torch.bfloat16, device=device)
        self.b = codes(0, 256, self.k // 2)
        if self.mode == "mxfp4":
            self.b_scale = codes(118, 123, self.k // 32)
            self.packed = quilt_gemm.from_mxfp4(self.b, self.b_scale)
        else:
            self.a, self.b_scale = self.a.half(), codes(64, 192, -(-self.k // BLOCK)).half() / 2**14
            zero_points = self.b.new_full((self.groups, -(-self.n // 8), 4 * self.b_scale.shape[2]), 0x88)
            self.packed = quilt_gemm.from_compressed_tensors(
                self.b.view(torch.int32), self.b_scale, zero_points.view(torch.int32), group_size=BLOCK
            )
        self.weights = self.packed.dequantize()

    def floor_us(self) -> float:
        return self.workload.floor_us(2, self.packed.nbytes / self.weights.numel())

    def _product(self, group: int) -> Tensor:
        return self.a[self.span(group)].float() @ self.weights[group].T


def quilt(p: FourBitProblem, preset: str | None = None, batch_invariant: bool = False) -> Iterator[Contender]:
    out, offsets = p.new_output().to(p.a.dtype), p.offsets if p.groups > 1 else None
    yield Contender(
        preset or "quilt",
        lambda: quilt_gemm.grouped_gemm(
            p.a, p.packed, offsets, out=out, preset=preset, batch_invariant=batch_invariant
        ),
    )


def marlin(p: FourBitProblem) -> Iterator[Contender]:
    """It rounds the weights, and adds up its slices of K in float16."""
    if p.n % 256 or not importlib.util.find_spec("marlin"):
        return
    library = importlib.import_module("marlin")
    linear = torch.nn.Linear(p.k, p.n, bias=False, device="meta")
    linear.weight = torch.nn.Parameter(p.weights[0].half())
    layer, out = library.Layer(p.k, p.n, BLOCK).to(p.a.device), p.new_output().half()
    layer.pack(linear, p.b_scale[0])

    def run() -> Tensor:
        library.mul(p.a, layer.B, out, layer.s, layer.workspace)
        return out

    yield Contender("marlin", run, tolerance=LOOSE_TOLERANCE)


def pytorch(p: FourBitProblem) -> Iterator[Contender]:
    """It wants bf16 and the even element in the high bits, and rounds the weights."""
    if p.n % 8:
        return
    a, packed = p.a.bfloat16(), torch._convert_weight_to_int4pack(p.b[0] << 4 | p.b[0] >> 4, 8)
    scales = torch.stack([p.b_scale[0].T, torch.zeros_like(p.b_scale[0].T)], dim=2).bfloat16().contiguous()
    yield Contender("pytorch", lambda: torch._weight_int4pack_mm(a, packed, BLOCK, scales), tolerance=LOOSE_TOLERANCE)


def everyone(p: FourBitProblem) -> list[Contender]:
    """The peers multiply only one matrix."""
    has_peers = p.mode == "int4" and p.groups == 1 and p.k % BLOCK == 0
    return [*quilt(p), *([*marlin(p), *pytorch(p)] if has_peers else [])]
