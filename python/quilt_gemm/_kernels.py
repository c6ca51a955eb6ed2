"""Names the C++ template that serves a call, and the chip that it is for."""

from dataclasses import dataclass

import torch

from quilt_gemm._checks import FP8
from quilt_gemm._dtypes import E8M0

SIMULATED = ("gfx1201", "gfx942")  # for OCP FP8 and everything else, and for FNUZ
GPUS = ("gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201", "gfx1250", "sm_90a")
_OCP, _FNUZ = FP8
# The other chips decode either flavour.
FLAVOURS = {"gfx942": _FNUZ, "gfx950": _OCP, "gfx1201": _OCP, "gfx1250": _OCP, "sm_90a": _OCP}
_TYPES = {_OCP: "Fp8Ocp", _FNUZ: "Fp8Fnuz", torch.float16: "Fp16", torch.bfloat16: "Bf16", torch.float32: "float"}
# Each way to quantize has B's type, unless that is A's, and the scales of both as a QuantType.
QUANTS = {
    "none": (None, "QuantType::NoQuant"),
    "tensor": (None, "QuantType::TensorQuant"),
    "rowcol": (None, "QuantType::RowColQuant"),
    "blocks": (None, "QuantType::ABQuantGrouped"),
    "blocks_e8m0": (None, "QuantType{{1, 128, DataType::kE8m0}, {128, 128, DataType::kE8m0}}"),
    "int4_by_32": ("Int4", "QuantType{{}, {1, 32, DataType::kFloat32}}"),  # it serves every block and type of scale
    "int4_by_128": ("Int4", "QuantType{{}, {1, 128, DataType::kFp16}}"),
    "mxfp4": ("Fp4", "QuantType::BQuantMx"),
    "mxfp8_by_mxfp4": ("Fp4", "QuantType::ABQuantMx"),
    "mxfp4_by_mxfp4": ("Fp4", "QuantType::ABQuantMx"),
}
_LAYER_INPUTS = {"mxfp8_by_mxfp4": ", Mx<Fp8<Chip>>", "mxfp4_by_mxfp4": ", Mx<Fp4>"}


@dataclass(frozen=True)
class Kernel:
    function: str  # "grouped_gemm" or "fused_moe"
    chip: str
    simulated: bool
    inputs: torch.dtype  # of the products' A
    quant: str
    output: torch.dtype
    preshuffled: bool = False

    @property
    def name(self) -> str:
        target = f"simulated_{self.chip}" if self.simulated else self.chip
        quant = self.quant + "_preshuffled" * self.preshuffled
        return "-".join([self.function, target, _TYPES[self.inputs], quant, _TYPES[self.output]]).lower()

    def source(self, file: int, files: int) -> str:
        """Return one of the `files` sources that make up the library. The first also has its functions."""
        chip = "Sm90" if self.chip == "sm_90a" else self.chip.capitalize()
        target = f"Simulated<{chip}>" if self.simulated else chip
        (weights, scales), inputs, output = QUANTS[self.quant], _TYPES[self.inputs], _TYPES[self.output]
        weights = f"Preshuffled<{inputs}>" if self.preshuffled else weights or inputs
        if self.function == "fused_moe":
            entry = f"FusedMoe<Chip, {output}, {weights}, kQuant.b{_LAYER_INPUTS.get(self.quant, '')}>"
        else:
            entry = f"GroupedGemm<Chip, {inputs}, {weights}, {output}, kQuant.a, kQuant.b>"
        lines = [
            f'#include "{self.function}.hpp"',
            "using namespace quilt;",
            f"using Chip = {target};",
            f"constexpr QuantType kQuant = {scales};",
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


def keeps_e8m0(*scales: torch.Tensor) -> bool:
    """Whether scales in blocks stay bytes, which gfx950's matrix instruction applies. Hopper's kernels want floats."""
    return all(scale.dtype in E8M0 and (not scale.is_cuda or bool(torch.version.hip)) for scale in scales)


def kernel_for(
    function: str, device: torch.device, inputs: torch.dtype, quant: str, output: torch.dtype, preshuffled: bool = False
) -> Kernel:
    if device.type == "cpu":
        return Kernel(function, SIMULATED[inputs == _FNUZ], True, inputs, quant, output, preshuffled)
    if device.type != "cuda":
        raise ValueError(f"the tensors are on a {device.type} device, for which quilt_gemm has no back end")
    if (chip := chip_of(device)) not in GPUS:
        raise ValueError(f"the device is {chip}, but quilt_gemm has kernels only for {', '.join(GPUS)}")
    if inputs in FP8 and FLAVOURS.get(chip, inputs) != inputs:
        hint = "; convert it with quilt_gemm.ocp_to_fnuz" * (inputs == _OCP)
        raise ValueError(f"{inputs} is the wrong flavour of FP8 for {chip}, which reads {FLAVOURS[chip]}{hint}")
    return Kernel(function, chip, False, inputs, quant, output, preshuffled)
