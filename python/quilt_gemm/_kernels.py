"""Names the C++ template that serves a call, and the chip that it is for."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import torch

from quilt_gemm._checks import BLOCK, FP8, MAX_EXTENT
from quilt_gemm._dtypes import E8M0

SIMULATED = ("gfx1201", "gfx942")  # for OCP FP8 and everything else, and for FNUZ
GPUS = ("gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201", "gfx1250", "sm_90a")
_OCP, _FNUZ = FP8
# The other chips decode either flavour.
FLAVOURS = {"gfx942": _FNUZ, "gfx950": _OCP, "gfx1201": _OCP, "gfx1250": _OCP, "sm_90a": _OCP}
TYPES = {
    _OCP: "Fp8Ocp",
    _FNUZ: "Fp8Fnuz",
    torch.int8: "int8_t",
    torch.float16: "Fp16",
    torch.bfloat16: "Bf16",
    torch.float32: "float",
}
# Each function of a library has a header in native/, and there a template with these arguments.
_ENTRIES = {
    "grouped_gemm": "GroupedGemm<Chip, {a}, {b}, {output}, kQuant.a, kQuant.b>",
    "weight_gradient": "WeightGradient<Chip, {a}, {output}, kQuant.a, StoreMode::kSet>",
    "weight_gradient_added": "WeightGradient<Chip, {a}, {output}, kQuant.a, StoreMode::kAtomicAdd>",
    "fused_moe": "FusedMoe<Chip, {output}, {b}, kQuant.b, {a}>",
    "fused_moe_backward": "FusedMoeBackward<Chip, {output}, {b}>",
    "widen": "Widen<Chip, {output}>",
    "quantize": "Quantize<Chip, {output}, {a}>",
}


class Scales(NamedTuple):
    """This is the C++ ScaleBlock: one scale serves so many rows, and so many elements along K."""

    rows: int = 0
    k: int = 0
    type: str = "Float32"

    @property
    def vary(self) -> bool:
        return 0 < self.k < MAX_EXTENT


UNSCALED, PER_TENSOR, PER_LINE = Scales(), Scales(MAX_EXTENT, MAX_EXTENT), Scales(1, MAX_EXTENT)
RUNS, SQUARES, MX = Scales(1, BLOCK), Scales(BLOCK, BLOCK), Scales(1, 32, "E8m0")


class Operand(NamedTuple):
    type: str  # in C++
    scales: Scales = UNSCALED
    layout: str = ""  # "Preshuffled" or "Transposed"

    @property
    def spelling(self) -> str:
        return f"{self.layout}<{self.type}>" if self.layout else self.type

    @property
    def name(self) -> str:
        rows, k, kind = self.scales
        block = f"{rows}x{k}".replace(str(MAX_EXTENT), "all") + f"_{kind}" * (kind != "Float32")
        return "_".join([*re.findall(r"\w+", self.spelling), *[block] * bool(rows)])


@dataclass(frozen=True)
class Kernel:
    function: str  # a key of _ENTRIES
    chip: str
    simulated: bool
    a: Operand  # a layer quantizes its own, and so gives no scales
    b: Operand
    output: torch.dtype

    @property
    def name(self) -> str:
        target = f"simulated_{self.chip}" if self.simulated else self.chip
        return "-".join([self.function, target, self.a.name, self.b.name, TYPES[self.output]]).lower()

    def source(self, file: int, files: int) -> str:
        """Return one of the `files` sources that make up the library. The first also has its functions."""
        chip = "Sm90" if self.chip == "sm_90a" else self.chip.capitalize()
        target = f"Simulated<{chip}>" if self.simulated else chip
        scales = ", ".join("{{{}, {}, DataType::k{}}}".format(*operand.scales) for operand in (self.a, self.b))
        entry = _ENTRIES[self.function].format(a=self.a.spelling, b=self.b.spelling, output=TYPES[self.output])
        lines = [
            f'#include "{self.function.removesuffix("_added")}.hpp"',
            "using namespace quilt;",
            f"using Chip = {target};",
            f"[[maybe_unused]] constexpr QuantType kQuant = {{{scales}}};",
            f"using Entry = quilt_python::{entry};",
            *(["QUILT_EXPORT(Entry)"] if file == 0 else []),
            f"static const bool kCompiled = (Entry::Compile<{file}, {files}>(), true);",
        ]
        return "".join(f"{line}\n" for line in lines)


def chip_of(device: torch.device) -> str:
    properties = torch.cuda.get_device_properties(device)
    if torch.version.hip:
        return str(properties.gcnArchName).partition(":")[0]
    return f"sm_{properties.major}{properties.minor}" + "a" * (properties.major >= 9)


def fp8_of(device: torch.device) -> torch.dtype:
    return FLAVOURS.get(chip_of(device), _OCP) if device.type == "cuda" else _OCP


def is_hopper(tensor: torch.Tensor) -> bool:
    return tensor.is_cuda and not torch.version.hip


def keeps_e8m0(*scales: torch.Tensor) -> bool:
    """Whether scales in blocks stay bytes, which gfx950's matrix instruction applies. Hopper's kernels want floats."""
    return all(scale.dtype in E8M0 and not is_hopper(scale) for scale in scales)


def kernel_for(function: str, device: torch.device, a: Operand, b: Operand, output: torch.dtype) -> Kernel:
    flavour = next((dtype for dtype in FP8 if TYPES[dtype] in a.type), None)
    if device.type == "cpu":
        return Kernel(function, SIMULATED[flavour == _FNUZ], True, a, b, output)
    if device.type != "cuda":
        raise ValueError(f"the tensors are on a {device.type} device, for which quilt_gemm has no back end")
    if (chip := chip_of(device)) not in GPUS:
        raise ValueError(f"the device is {chip}, but quilt_gemm has kernels only for {', '.join(GPUS)}")
    if flavour is not None and FLAVOURS.get(chip, flavour) != flavour:
        hint = "; convert it with quilt_gemm.ocp_to_fnuz" * (flavour == _OCP)
        raise ValueError(f"{flavour} is the wrong flavour of FP8 for {chip}, which reads {FLAVOURS[chip]}{hint}")
    return Kernel(function, chip, False, a, b, output)


def plain_kernel(function: str, device: torch.device, dtype: torch.dtype, layout: str = "") -> Kernel:
    return kernel_for(function, device, Operand(TYPES[dtype]), Operand(TYPES[dtype], layout=layout), dtype)
