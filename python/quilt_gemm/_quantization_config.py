"""Reads how a model's configuration says that its weights are quantized."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple


class Scheme(NamedTuple):
    weights: str = "plain"  # or "fp8", "int8", "mxfp8", "int4", "mxfp4" or "nvfp4"
    scales: str = ""  # for fp8 and int8: "lines", "blocks" or "groups"
    activations: str | None = None  # fused_moe's activation_format
    group_size: int | None = None  # -1 for a whole row
    writer: str = ""  # the quant_method
    version: int | None = None  # GPTQ's
    e8m0: bool = False


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is damaged: {error}") from None
    if not isinstance(content, dict):
        raise ValueError(f"{path} holds no configuration")
    return content


def read_config(path: Path) -> dict[str, Any]:
    """The text model's entries are merged in, and so is the file in which GPTQ may keep its settings."""
    config = read_json(path)
    config = dict(config.get("text_config") or {}) | {key: value for key, value in config.items() if value is not None}
    if (beside := path.with_name("quantize_config.json")).exists():
        given = config.get("quantization_config") or {}
        config["quantization_config"] = {"quant_method": "gptq"} | read_json(beside) | given
    return config


def schemes_of(config: dict[str, Any], module: str | None = None) -> list[Scheme]:
    """Return those of the whole model, or of the module of this name. Raise ValueError for one that has no kernels."""
    settings = config.get("quantization_config") or {}
    method = settings.get("quant_method")
    if not settings:
        return [Scheme()]
    if method == "fp8" and (block := settings.get("weight_block_size")) in (None, [128, 128]):
        return [Scheme("fp8", "blocks" if block else "lines", "fp8", e8m0=settings.get("scale_fmt") == "ue8m0")]
    if method == "mxfp4":
        return [Scheme("mxfp4", writer=method)]
    if method == "gptq" and settings.get("bits", 4) == 4 and not settings.get("dynamic"):
        layout = settings.get("checkpoint_format") or settings.get("format") or "gptq"
        if layout in ("gptq", "gptq_v2"):
            version = 2 if layout == "gptq_v2" else 1
            return [Scheme("int4", group_size=settings.get("group_size"), writer=method, version=version)]
    if method == "awq" and settings.get("bits", 4) == 4 and str(settings.get("version", "gemm")).lower() == "gemm":
        return [Scheme("int4", group_size=settings.get("group_size"), writer=method)]
    if method == "compressed-tensors" and settings.get("config_groups") and not settings.get("transform_config"):
        return list(dict.fromkeys(map(_compressed, _groups_for(settings["config_groups"].values(), module))))
    shown = {key: value for key, value in settings.items() if len(str(value)) < 40}
    raise ValueError(f"quilt_gemm has no kernels for this quantization_config: {shown}")


def _groups_for(groups: Any, module: str | None) -> Iterator[dict[str, Any]]:
    """A target that names the module comes before one that names its class."""
    if module is None:
        return iter(groups)

    def names(target: str) -> bool:
        return bool(re.match(target[3:], module)) if target.startswith("re:") else target == module

    named = [group for group in groups if any(map(names, group.get("targets", ())))]
    return iter(named or [group for group in groups if "Linear" in group.get("targets", ())])


def _compressed(group: dict[str, Any]) -> Scheme:
    weights, inputs = group.get("weights") or {}, group.get("input_activations") or {}
    kind, size = (weights.get("type"), weights.get("num_bits")), weights.get("group_size")
    size = size if size and size > 0 else -1
    if kind == ("int", 4):
        return Scheme("int4", group_size=size, writer="compressed-tensors")
    if kind == ("float", 4) and size in (16, 32):
        return Scheme("nvfp4" if size == 16 else "mxfp4")
    if kind == ("float", 8) and size == 32 and "uint8" in str(weights.get("scale_dtype")):
        return Scheme("mxfp8")
    blocks = weights.get("strategy") == "block"
    fits = weights.get("block_structure") == [128, 128] if blocks else size in (-1, 32, 64, 128)
    if kind in (("float", 8), ("int", 8)) and fits and weights.get("symmetric", True):
        name, scales = (
            "fp8" if kind[0] == "float" else "int8",
            "blocks" if blocks else "groups" if size > 0 else "lines",
        )
        same = (inputs.get("type"), inputs.get("num_bits")) == kind and scales != "groups"
        return Scheme(name, scales, name if same else "unquantized", size)
    raise ValueError(
        f"quilt_gemm has no kernels for {kind[0]} weights of {kind[1]} bits with these groups or zero points"
    )
