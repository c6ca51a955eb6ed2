"""Checkpoint: finds the experts in a folder of safetensors, and makes fused_moe's arguments of them."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import safetensors
import torch
from torch import Tensor
from torch.nn.functional import pad

from quilt_gemm._activation import Activation
from quilt_gemm._checkpoints import from_awq, from_compressed_tensors, from_gptq, from_mxfp4, from_nvfp4
from quilt_gemm._checks import FP8
from quilt_gemm._convert import ocp_to_fnuz
from quilt_gemm._dtypes import FLOATS
from quilt_gemm._kernels import fp8_of
from quilt_gemm._nibbles import pack
from quilt_gemm._quantization_config import Scheme, read_config, read_json, schemes_of

_ROLES = {"gate_proj": "gate", "w1": "gate", "up_proj": "up", "w3": "up", "down_proj": "down", "w2": "down"}
_ROLES |= {"gate_up_proj": "both", "input_linear": "both", "output_linear": "down"}
# A tensor's name has its layer, perhaps its expert, its matrix, and which part of that it is.
_NAME = re.compile(
    rf"(.*\.experts(?!\.\w+_linear)|.*\.block_sparse_moe)(?:\.(\d+))?\.({'|'.join(_ROLES)})(?:[._](\w+))?"
)
# These model types differ in ways that their tensors do not show.
_INTERLEAVED = ("gpt_oss",)
_TRANSPOSED = ("ergo",)  # with no gates, the shapes fit either way
_WEIGH_INPUTS = ("llama4", "llama4_text")
_FUNCTIONS = {"silu": "silu", "swish": "silu", "gelu": "gelu", "gelu_pytorch_tanh": "gelu_tanh", "relu2": "relu2"}
_OWN_GATE = re.compile("swiglu|situ|(gate|up)_softcap|(act|activation|expert|moe).*(limit|clamp|alpha)")
_BY_COLUMNS = ("qweight", "qzeros", "scales")  # GPTQ and AWQ have N last
_NOT_OF_WEIGHTS = re.compile(r"(input|output|activation)_(global_)?(scale|zero_point)|weight_shape")
_Parts = dict[str, Tensor]


class Checkpoint:
    """A model's folder, with its `config.json` and its safetensors. Tensors are read only by `load`.

    Attributes:
        layers: the names of its mixture-of-experts layers, in order.

    Raises:
        ValueError: the folder has no experts that Quilt knows.
        OSError: a file is missing or cannot be read.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        folder = Path(folder).expanduser()
        self._config = read_config(folder / "config.json")
        index = folder / "model.safetensors.index.json"
        files = read_json(index).get("weight_map") if index.exists() else {}
        if not isinstance(files, dict):
            raise ValueError(f"{index} has no weight_map")
        self._others: dict[str, str] = {}  # for each layer, a tensor among its experts that is no part of a matrix
        self._places: dict[str, dict[tuple[str, str, int | None], tuple[Any, str]]] = {}
        for path in sorted({folder / name for name in files.values()} or folder.glob("*.safetensors")):
            try:
                file: Any = safetensors.safe_open(path, "pt")
            except safetensors.SafetensorError as error:
                raise ValueError(f"{path} is damaged: {error}") from None
            for text in file.keys():  # noqa: SIM118 (the file is no dictionary)
                if not (name := _NAME.fullmatch(text)):
                    self._others.setdefault(text.rpartition(".experts.")[0] + ".experts", text)
                    continue
                key = _ROLES[name[3]], name[4] or "weight", int(name[2]) if name[2] else None
                if self._places.setdefault(name[1], {}).setdefault(key, (file, name[0]))[0] is not file:
                    raise ValueError(f"{name[0]} is in two files of {folder}, and no index says which counts")
        if not self._places:
            raise ValueError(f"{folder} has no safetensors with experts, under any names that quilt_gemm knows")
        self.layers = sorted(self._places, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(9), name))

    def load(
        self,
        layer: str,
        device: torch.device | str = "cpu",
        *,
        experts: Sequence[int] | None = None,
        activation: str | Activation | None = None,
        ignore_others: bool = False,
    ) -> dict[str, Any]:
        """Return `w13`, `w2` and the other arguments of `fused_moe` that the checkpoint decides.

        Args:
            layer: one of `layers`.
            device: where the tensors go.
            experts: those to read, in this order, for expert parallelism. The default is all.
            activation: is needed only if the configuration speaks of limits or caps, or names an unknown function.
            ignore_others: leaves the experts' other tensors, such as a norm after each, for the caller to apply.

        Raises:
            ValueError: the layer has a format with no kernels, lacks a tensor, or has one that would go unused. The
                message names it.
        """
        if layer not in self._places:
            raise ValueError(f"layer ({layer!r}) is not one of the checkpoint's, such as {self.layers[0]!r}")
        if layer in self._others and not ignore_others:
            raise ValueError(
                f"the experts have {self._others[layer]}, which fused_moe does not take; "
                "apply it yourself, and give ignore_others=True"
            )
        if experts is not None and len(experts) == 0:
            raise ValueError("experts is empty, but must name at least one")
        roles, device = {role for role, _, _ in self._places[layer]}, torch.device(device)
        first = ["both"] if "both" in roles else ["gate", "up"] if "gate" in roles else ["up"]
        sides = [self._read(layer, role, experts, device) for role in first]
        down, scheme = self._read(layer, "down", experts, device), self._scheme(layer)
        try:
            arguments = _arguments("w13", sides, scheme) | _arguments("w2", [down], scheme)
        except KeyError as error:
            raise ValueError(f"{layer} lacks the tensor {error}, which {scheme.weights} weights need") from None
        w13, w2, gated = arguments["w13"], arguments["w2"], first != ["up"]
        model = self._config.get("model_type")
        transposed = model in _TRANSPOSED or (first == ["both"] and w13.shape[1] != 2 * w2.shape[2])
        if transposed and scheme.weights in ("plain", "fp8", "int8"):
            arguments |= {name: arguments[name].mT for name in ("w13", "w2")}
            if scheme.scales in ("blocks", "groups"):
                raise ValueError(f"{layer} is stored as [experts, K, N], and does not say which way its scales lie")
        if scheme.scales == "blocks":
            arguments["w13_blocks"] = "separate" if len(sides) == 2 else "joint"
        if scheme.activations:
            arguments["activation_format"] = scheme.activations
        if model in _WEIGH_INPUTS:
            arguments["weigh_inputs"] = True
        return arguments | {
            "interleaved": first == ["both"] and model in _INTERLEAVED,
            "shard_start": 0,
            "activation": activation or self._activation(gated),
        }

    def _read(self, layer: str, role: str, experts: Sequence[int] | None, device: torch.device) -> _Parts:
        """Each part gets a first dimension of experts."""
        places, parts = self._places[layer], {}
        every = range(1 + max(expert or 0 for _, _, expert in places))
        for part in {part for each, part, _ in places if each == role}:
            if (role, part, None) in places:
                file, name = places[role, part, None]
                stack = file.get_tensor(name)
                if experts is not None and not all(0 <= expert < len(stack) for expert in experts):
                    raise ValueError(f"experts must be from 0 to {len(stack) - 1}")
                parts[part] = (stack if experts is None else torch.stack([stack[each] for each in experts])).to(device)
                continue
            chosen = every if experts is None else experts
            if missing := [expert for expert in chosen if (role, part, expert) not in places]:
                raise ValueError(f"{layer} has no {part} for the {role} matrix of expert {missing[0]}")
            found = (places[role, part, expert] for expert in chosen)
            parts[part] = torch.stack([file.get_tensor(name) for file, name in found]).to(device)
        return parts

    def _scheme(self, layer: str) -> Scheme:
        places = self._places[layer]
        if {part for _, part, _ in places} <= {"weight", "bias"}:  # a configuration may leave some layers out
            return Scheme()
        modules = {
            name.removesuffix(part).rstrip("._") for (_, part, expert), (_, name) in places.items() if not expert
        }
        schemes = {scheme for module in modules for scheme in schemes_of(self._config, module)}
        if len(schemes) != 1 or schemes == {Scheme()}:
            raise ValueError(f"{layer} is quantized, but the configuration does not give it one format")
        return schemes.pop()

    def _activation(self, gated: bool) -> Activation:
        config = self._config
        if config.get("model_type") == "gpt_oss":
            return Activation(alpha=1.702, limit=config.get("swiglu_limit", 7), up_offset=1)
        names = [config[key] for key in ("mlp_hidden_act", "hidden_act", "hidden_activation") if key in config]
        own = [key for key in config if _OWN_GATE.search(key)]
        if own or not names or names[0] not in _FUNCTIONS:
            said = own[0] if own else f"the function {names[0]}" if names else "no hidden_act"
            raise ValueError(f"the configuration has {said}, whose meaning is the model's own; give activation")
        return Activation(_FUNCTIONS[names[0]], gated=gated)


def _arguments(name: str, sides: list[_Parts], scheme: Scheme) -> dict[str, Any]:
    """`sides` are the gates and the ups, or else one matrix."""
    used = set()

    def joined(part: str) -> Tensor:
        used.add(part)
        tensors = [side[part] for side in sides]
        by_columns = part in _BY_COLUMNS and scheme.writer in ("gptq", "awq")
        return torch.cat([each if each.dim() > 1 else each[:, None] for each in tensors], 2 if by_columns else 1)

    def optional(part: str) -> Tensor | None:
        if part.endswith("g_idx") and part in sides[0]:
            if not torch.equal(sides[0][part], sides[-1][part]):
                raise ValueError(f"the gates and the ups differ in {part}, but one product makes both")
            used.add(part)
            return sides[0][part]
        return joined(part) if part in sides[0] else None

    packed_along_n = {"gptq": "scales", "awq": "scales", "compressed-tensors": "weight_zero_point"}.get(scheme.writer)
    if len(sides) == 2 and packed_along_n in sides[0]:
        rows = sides[0]["scales"].shape[2] if packed_along_n == "scales" else sides[0]["weight_scale"].shape[1]
        if rows % 8:
            raise ValueError(f"the gates have {rows} rows, but their zero points join the ups' only in whole eights")
    weights: Any
    scale, size = None, scheme.group_size
    if scheme.writer == "gptq":
        parts = joined("qweight"), optional("qzeros"), joined("scales"), optional("g_idx")
        weights = from_gptq(*parts, version=scheme.version, group_size=size)
    elif scheme.writer == "awq":
        weights = from_awq(joined("qweight"), joined("qzeros"), joined("scales"), group_size=size)
    elif scheme.writer == "mxfp4":
        weights = from_mxfp4(joined("blocks"), joined("scales"))
    elif scheme.weights == "int4":
        more = optional("weight_zero_point"), optional("weight_g_idx")
        if (words := optional("weight_packed")) is None:  # under 8-bit activations each value has a byte
            nibbles = (joined("weight") + 8).view(torch.uint8)
            words = pack(pad(nibbles, (0, -nibbles.shape[2] % 8))).view(torch.int32)
        weights = from_compressed_tensors(words, joined("weight_scale"), *more, group_size=size)
    elif scheme.weights == "mxfp4":
        weights = from_mxfp4(joined("weight_packed"), joined("weight_scale"))
    elif scheme.weights == "nvfp4":
        weights = from_nvfp4(joined("weight_packed"), joined("weight_scale"), joined("weight_global_scale"))
    elif scheme.weights == "plain":
        if (weights := joined("weight")).dtype not in FLOATS:
            raise ValueError(f"{name} has dtype {weights.dtype}, but no scales")
    else:
        if "weight_packed" in sides[0]:  # four to a word, each plus 128
            depth = int(sides[0]["weight_shape"][0, 1])
            weights = (joined("weight_packed").view(torch.uint8)[..., :depth] ^ 0x80).view(torch.int8)
        else:
            weights = joined("weight")
        scale = joined(next((part for part in ("weight_scale_inv", "scale_inv") if part in sides[0]), "weight_scale"))
        scale = scale.float() if scale.dtype in FLOATS else scale
        if weights.dtype == FP8[0] != fp8_of(weights.device) and scheme.activations == "fp8":
            weights, scale = ocp_to_fnuz(weights, scale)
    bias = optional("bias")
    for part, tensor in (item for side in sides for item in side.items() if item[0] not in used):
        if not _NOT_OF_WEIGHTS.fullmatch(part) and (part != "weight_zero_point" or tensor.float().any()):
            raise ValueError(f"{name} has {part}, which quilt_gemm cannot apply to {scheme.weights} weights")
    return {name: weights, f"{name}_scale": scale, f"{name}_bias": bias}
