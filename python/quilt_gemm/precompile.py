"""Compile a model's kernels into the cache, for machines or images that have no compiler."""

import argparse
import json
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch

from quilt_gemm._cache import cache_folder, store
from quilt_gemm._checks import FP8
from quilt_gemm._kernels import FLAVOURS, GPUS, QUANTS, SIMULATED, Kernel, chip_of
from quilt_gemm._layer_plan import ACTIVATION_FORMATS

_DTYPES = {"bfloat16": torch.bfloat16, "float16": torch.float16}
_INT4 = ["int4_by_128", "int4_by_32"]  # act-order and the scales' dtype decide between them


def read_config(model: str) -> dict[str, Any]:
    path = Path(model) / "config.json" if Path(model).is_dir() else Path(model)
    if not Path(model).exists():
        if model.endswith(".json") or model.startswith(("/", ".")):
            raise ValueError(f"{model} does not exist")
        from huggingface_hub import hf_hub_download

        path = Path(hf_hub_download(model, "config.json"))
    config = json.loads(path.read_bytes())
    if not isinstance(config, dict):
        raise ValueError(f"{path} holds no configuration")
    return dict(config.get("text_config") or {}) | {key: value for key, value in config.items() if value is not None}


def quants_of(config: dict[str, Any]) -> list[str]:
    """Return the keys in QUANTS that the model's weights may need."""
    settings = config.get("quantization_config") or {}
    method = settings.get("quant_method")
    if not settings:
        return ["none"]
    if method == "fp8":
        blocks = ["blocks", "blocks_e8m0"] if settings.get("scale_fmt") == "ue8m0" else ["blocks"]
        return blocks if settings.get("weight_block_size") else ["rowcol", "tensor"]
    if method == "mxfp4" or (method in ("gptq", "awq") and settings.get("bits", 4) == 4):
        return ["mxfp4"] if method == "mxfp4" else _INT4
    if method != "compressed-tensors" or not settings.get("config_groups"):
        raise ValueError(f"quilt_gemm has no kernels for this quantization_config, whose quant_method is {method!r}")
    quants: list[str] = []
    for group in settings["config_groups"].values():
        weights = group.get("weights") or {}
        kind = weights.get("type"), weights.get("num_bits")
        if kind == ("float", 8):
            quants += ["blocks"] if weights.get("strategy") == "block" else ["rowcol", "tensor"]
        elif kind == ("int", 4) or (kind == ("float", 4) and weights.get("group_size") == 32):
            quants += _INT4 if kind[0] == "int" else ["mxfp4"]
        else:
            raise ValueError(f"quilt_gemm has no kernels for {kind[0]} weights of {kind[1]} bits in these groups")
    return list(dict.fromkeys(quants))


def kernels_of(
    quant: str, dtype: torch.dtype, chip: str, activation_formats: list[str], preshuffled: bool
) -> Iterator[Kernel]:
    target = (SIMULATED[0], True) if chip == "cpu" else (chip, False)
    if quant == "blocks_e8m0" and chip == "sm_90a":
        return
    inputs = FLAVOURS.get(target[0], FP8[0]) if quant in ("blocks", "blocks_e8m0", "rowcol", "tensor") else dtype
    preshuffled = preshuffled and QUANTS[quant][0] is None
    yield Kernel("grouped_gemm", *target, inputs, quant, torch.bfloat16 if inputs in FP8 else dtype, preshuffled)
    if quant != "tensor":  # the layer takes those as scales of channels
        yield Kernel("fused_moe", *target, inputs, quant, dtype, preshuffled)
    if quant == "mxfp4":
        yield from (Kernel("fused_moe", *target, inputs, f"{narrow}_by_mxfp4", dtype) for narrow in activation_formats)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m quilt_gemm.precompile", description=__doc__)
    parser.add_argument("model", help="a config.json, a folder that has one, or a name on the Hugging Face hub")
    parser.add_argument("--chips", nargs="+", choices=[*GPUS, "cpu"], help="by default this machine's GPU")
    parser.add_argument("--dtypes", nargs="+", choices=_DTYPES, help="of the activations; by default the model's")
    parser.add_argument(
        "--activation-formats", nargs="+", choices=ACTIVATION_FORMATS[1:], default=[], help="for MXFP4 weights"
    )
    parser.add_argument("--preshuffled", action="store_true", help="for weights of 8 or 16 bits from preshuffle")
    args = parser.parse_args(arguments)
    if not args.chips and not (torch.cuda.is_available() and chip_of(torch.device("cuda")) in GPUS):
        parser.error("this machine has no GPU that Quilt knows, so give --chips")
    try:
        config = read_config(args.model)
        names = args.dtypes or [config.get("dtype") or config.get("torch_dtype")]
        if names[0] not in _DTYPES:
            raise ValueError(f"the model's dtype is {names[0]}, so give --dtypes")
        chips = args.chips or [chip_of(torch.device("cuda"))]
        kernels = [
            kernels_of(quant, _DTYPES[name], chip, args.activation_formats, args.preshuffled)
            for quant in quants_of(config)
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
