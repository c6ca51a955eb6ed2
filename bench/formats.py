"""The formats that have no peer here, and are timed against their floors."""

import torch
from torch import Tensor

import quilt_gemm
from bench.contenders import Contender
from bench.problem import BLOCK, Problem, random_fp8, random_scales

# Each name has the format of the activations, and then that of the weights.
MODES = ("bf16/nvfp4", "int8/int8", "bf16/int8", "bf16/fp8", "bf16/mxfp8", "mxfp8/mxfp8", "fp8/int4", "fp8/mxfp4")


class FormatProblem(Problem):
    """K must be a multiple of 128."""

    def _make_operands(self, device: str) -> None:
        def codes(low: int, high: int, *shape: int) -> Tensor:
            return torch.randint(low, high, shape, dtype=torch.uint8, device=device)

        def eight_bits(kind: str, *lines: int) -> tuple[Tensor, Tensor]:
            values = (
                codes(0, 256, *lines, self.k).view(torch.int8)
                if kind == "int8"
                else random_fp8((*lines, self.k), device)
            )
            if kind == "mxfp8":
                return values, codes(118, 123, *lines, self.k // 32)
            blocks = (self.groups, -(-self.n // BLOCK), self.k // BLOCK)
            return values, random_scales(blocks if kind == "fp8" and len(lines) == 2 else (*lines, 1), device)

        activations, weights = self.mode.split("/")
        lines, self.scales = (self.groups, self.n), {}
        if activations == "bf16":
            self.a = torch.randn(self.m, self.k, dtype=torch.bfloat16, device=device)
        else:
            self.a, self.scales["a_scale"] = eight_bits(activations, self.m)
        self.weights: Tensor | quilt_gemm.PackedWeights
        if weights.endswith("8"):
            self.weights, self.scales["b_scale"] = eight_bits(weights, *lines)
            return
        pairs = codes(0, 256, *lines, self.k // 2)
        if weights == "nvfp4":
            scales = codes(40, 60, *lines, self.k // 16).view(torch.float8_e4m3fn)
            self.weights = quilt_gemm.from_nvfp4(pairs, scales, 1 / random_scales((self.groups,), device))
        elif weights == "mxfp4":
            self.weights = quilt_gemm.from_mxfp4(pairs, codes(118, 123, *lines, self.k // 32))
        else:
            scales = random_scales((*lines, self.k // BLOCK), device).bfloat16()
            self.weights = quilt_gemm.from_compressed_tensors(pairs.view(torch.int32), scales, group_size=BLOCK)
        self.dense = self.weights.dequantize()

    def floor_us(self) -> float:
        stored = self.weights.nbytes + (self.scales["b_scale"].nbytes if "b_scale" in self.scales else 0)
        return self.workload.floor_us(self.a.element_size(), stored / (self.groups * self.n * self.k))

    def _product(self, group: int) -> Tensor:
        a = self.a[self.span(group)].float()
        if "a_scale" in self.scales:
            a = _scaled(a, self.scales["a_scale"][self.span(group)])
        if isinstance(self.weights, Tensor):
            return a @ _scaled(self.weights[group].float(), self.scales["b_scale"][group]).T
        return a @ self.dense[group].T


def _scaled(values: Tensor, scales: Tensor) -> Tensor:
    factors = 2 ** (scales.float() - 127) if scales.dtype == torch.uint8 else scales
    rows = 1 if len(scales) == len(values) else BLOCK
    return values * factors.repeat_interleave(rows, 0)[: len(values)].repeat_interleave(
        values.shape[1] // scales.shape[1], 1
    )


def everyone(p: FormatProblem) -> list[Contender]:
    out, a_scale, b_scale = p.new_output(), p.scales.get("a_scale"), p.scales.get("b_scale")
    return [
        Contender(
            "quilt",
            lambda: quilt_gemm.grouped_gemm(p.a, p.weights, p.offsets, a_scale=a_scale, b_scale=b_scale, out=out),
        )
    ]
