"""Random operands for a workload, and the float32 product that every contender must match."""

import torch
from torch import Tensor

from bench.workloads import Workload

BLOCK = 128
MODES = ("blocks", "rowcol", "bf16")
# The relative error of the worst row. Rounding to bf16 gives 0.002; sums that are never promoted give several times it.
TOLERANCE, LOOSE_TOLERANCE = 4e-3, 3e-2


def _blocks(size: int) -> int:
    return -(-size // BLOCK)


def native_fp8(device: str) -> torch.dtype:
    on_amd = device == "cuda" and torch.version.hip is not None
    fnuz = on_amd and torch.cuda.get_device_properties(device).gcnArchName.startswith("gfx942")
    return torch.float8_e4m3fnuz if fnuz else torch.float8_e4m3fn


def random_fp8(shape: tuple[int, ...], device: str) -> Tensor:
    largest = torch.finfo(native_fp8(device)).max
    values = torch.randn(shape, dtype=torch.bfloat16, device=device)
    return (values * largest / 3.5).clamp(-largest, largest).to(native_fp8(device))


def random_scales(shape: tuple[int, ...], device: str) -> Tensor:
    return (torch.rand(shape, device=device) + 0.5) / 128


class Problem:
    def __init__(self, workload: Workload, mode: str, device: str = "cuda") -> None:
        self.workload, self.mode = workload, mode
        self.rows, self.n, self.k = list(workload.rows), workload.n, workload.k
        self.m, self.groups = sum(self.rows), len(self.rows)
        self.offsets = torch.tensor(self.rows, device=device).cumsum(0).int()
        self._make_operands(device)
        self.expected = torch.cat([self._product(g) for g in range(self.groups)])

    def _make_operands(self, device: str) -> None:
        mode = self.mode

        def operand(*shape: int) -> Tensor:
            return (
                torch.randn(shape, dtype=torch.bfloat16, device=device) if mode == "bf16" else random_fp8(shape, device)
            )

        def scales(*shape: int) -> Tensor:
            return random_scales(shape, device)

        self.a, self.b = operand(self.m, self.k), operand(self.groups, self.n, self.k)
        if mode == "blocks":
            self.a_scale = scales(self.m, _blocks(self.k))
            self.b_scale = scales(self.groups, _blocks(self.n), _blocks(self.k))
        else:
            self.a_scale, self.b_scale = scales(self.m), scales(self.groups, self.n)

    def floor_us(self) -> float:
        return self.workload.floor_us(self.a.element_size())

    def span(self, group: int) -> slice:
        return slice(sum(self.rows[:group]), sum(self.rows[: group + 1]))

    def new_output(self, *rows: int) -> Tensor:
        return torch.full((*(rows or [self.m]), self.n), torch.nan, dtype=torch.bfloat16, device=self.a.device)

    def error(self, result: Tensor) -> float:
        return float(((result - self.expected).norm(dim=1) / self.expected.norm(dim=1)).max())

    def _product(self, group: int) -> Tensor:
        a, b = self.a[self.span(group)].float(), self.b[group].float()
        a_scale, b_scale = self.a_scale[self.span(group)], self.b_scale[group]
        if self.mode == "blocks":
            a *= a_scale.repeat_interleave(BLOCK, 1)[:, : self.k]
            b *= b_scale.repeat_interleave(BLOCK, 0).repeat_interleave(BLOCK, 1)[: self.n, : self.k]
        elif self.mode == "rowcol":
            a, b = a * a_scale[:, None], b * b_scale[:, None]
        return a @ b.T
