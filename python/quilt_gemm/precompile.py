"""Compile a model's kernels into the cache, for machines or images that have no compiler."""

import argparse
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch

from quilt_gemm._cache import cache_folder, store
from quilt_gemm._checks import FP8
from quilt_gemm._kernels import (
    FLAVOURS,
    GPUS,
    MX,
    PER_LINE,
    PER_TENSOR,
    RUNS,
    SIMULATED,
    SQUARES,
    TYPES,
    Kernel,
    Operand,
    Scales,
    chip_of,
)
from quilt_gemm._quantization_config import Scheme, read_config, schemes_of
from quilt_gemm._weights import INT4_BY_32, INT4_BY_128, MXFP4, NVFP4

_DTYPES = {"bfloat16": torch.bfloat16, "float16": torch.float16}
# Act-order and the scales' dtype decide between the two of int4.
_FOUR_BITS = {"int4": [INT4_BY_128, INT4_BY_32], "mxfp4": [MXFP4], "nvfp4": [NVFP4]}


def config_of(model: str) -> dict[str, Any]:
    path = Path(model) / "config.json" if Path(model).is_dir() else Path(model)
    if not Path(model).exists():
        if model.endswith(".json") or model.startswith(("/", ".")):
            raise ValueError(f"{model} does not exist")
        from huggingface_hub import hf_hub_download

        path = Path(hf_hub_download(model, "config.json"))
    return read_config(path)


def operands_of(scheme: Scheme, dtype: torch.dtype, chip: str) -> Iterator[tuple[Operand, Operand]]:
    """Yield each pair that a product of the model may have."""
    wide = Operand(TYPES[dtype])
    if scheme.weights == "plain" or scheme.weights in _FOUR_BITS:
        yield from ((wide, b) for b in _FOUR_BITS.get(scheme.weights, [wide]))
    elif scheme.activations in (None, "unquantized"):
        scales = {"": MX, "lines": PER_LINE, "blocks": SQUARES, "groups": Scales(1, scheme.group_size or 0)}
        yield wide, Operand(TYPES[torch.int8 if scheme.weights == "int8" else FP8[0]], scales[scheme.scales])
    else:
        narrow = TYPES[torch.int8 if scheme.weights == "int8" else FLAVOURS.get(chip, FP8[0])]
        pairs = [(RUNS, SQUARES)] if scheme.scales == "blocks" else [(PER_LINE, PER_LINE), (PER_TENSOR, PER_TENSOR)]
        if scheme.e8m0 and scheme.scales == "blocks" and chip != "sm_90a":
            pairs.append((RUNS._replace(type="E8m0"), SQUARES._replace(type="E8m0")))
        yield from ((Operand(narrow, a), Operand(narrow, b)) for a, b in pairs)


def kernels_of(scheme: Scheme, dtype: torch.dtype, chip: str, args: argparse.Namespace) -> Iterator[Kernel]:
    target = (SIMULATED[0], True) if chip == "cpu" else (chip, False)
    narrow = {"mxfp8": f"Mx<{TYPES[FLAVOURS.get(target[0], FP8[0])]}>", "mxfp4": "Mx<Fp4>"}
    for a, plain in operands_of(scheme, dtype, target[0]):
        layout = "Preshuffled" if args.preshuffled and a.type == plain.type else ""
        b = plain._replace(layout="Transposed" if args.transposed and scheme.weights not in _FOUR_BITS else layout)
        yield Kernel("grouped_gemm", *target, a, b, torch.bfloat16 if a.scales.rows else dtype)
        if b.scales != PER_TENSOR:  # the layer takes those as scales of channels
            yield Kernel("fused_moe", *target, Operand(a.type), b, dtype)
        for name in args.activation_formats if b == MXFP4 else ():
            yield Kernel("fused_moe", *target, Operand(narrow[name]), b, dtype)
        if args.training:
            wide = Operand(TYPES[dtype])
            yield Kernel(
                "fused_moe_backward",
                *target,
                wide,
                b if b.type == wide.type and b.layout == "Transposed" else wide,
                dtype,
            )
            yield from [Kernel("widen", *target, wide, wide, dtype)] * (b.type != wide.type)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m quilt_gemm.precompile", description=__doc__)
    parser.add_argument("model", help="a config.json, a folder that has one, or a name on the Hugging Face hub")
    parser.add_argument("--chips", nargs="+", choices=[*GPUS, "cpu"], help="by default this machine's GPU")
    parser.add_argument("--dtypes", nargs="+", choices=_DTYPES, help="of the activations; by default the model's")
    parser.add_argument(
        "--activation-formats", nargs="+", choices=["mxfp8", "mxfp4"], default=[], help="for MXFP4 weights"
    )
    layouts = parser.add_mutually_exclusive_group()
    layouts.add_argument("--preshuffled", action="store_true", help="for weights of 8 or 16 bits from preshuffle")
    layouts.add_argument("--transposed", action="store_true", help="for such weights stored as [experts, K, N]")
    parser.add_argument("--training", action="store_true", help="also the layer's backward pass")
    args = parser.parse_args(arguments)
    if not args.chips and not (torch.cuda.is_available() and chip_of(torch.device("cuda")) in GPUS):
        parser.error("this machine has no GPU that Quilt knows, so give --chips")
    try:
        config = config_of(args.model)
        names = args.dtypes or [config.get("dtype") or config.get("torch_dtype")]
        if names[0] not in _DTYPES:
            raise ValueError(f"the model's dtype is {names[0]}, so give --dtypes")
        chips = args.chips or [chip_of(torch.device("cuda"))]
        kernels = [
            kernels_of(scheme, _DTYPES[name], chip, args)
            for scheme in schemes_of(config)
            for name in names
            for chip in chips
        ]
        with ThreadPoolExecutor(2) as pool:  # one kernel's files may leave cores idle
            paths = list(pool.map(store, dict.fromkeys(kernel for some in kernels for kernel in some)))
    except (OSError, ValueError, RuntimeError, ImportError) as error:
        sys.exit(f"{args.model}: {error}")
    print(f"{len(paths)} libraries are in {cache_folder()}")


if __name__ == "__main__":
    main()
