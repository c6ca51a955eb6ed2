"""Plans the launch of fused_moe, and where it writes."""

from typing import Any

import torch
from torch import Tensor

from quilt_gemm._checks import BYTES, check_tensor
from quilt_gemm._kernels import TYPES, kernel_for
from quilt_gemm._layer import COUNTS, EXPERT_MAP, NAMES, TOPK_IDS, W13, Layer, X
from quilt_gemm._operands import has_lines, strides_of
from quilt_gemm._overlap import Apart
from quilt_gemm._plan import Launch, allocator


class LayerPlan:
    def __init__(self, given: Any, numbers: Any) -> None:
        (*tensors, out, workspace), (parameters, fields) = given, numbers
        layer, x, named = Layer(tensors, fields), tensors[X], dict(zip(NAMES, tensors, strict=True))
        self.shape, self.dtype, self.intermediate = layer.shape, layer.dtype, layer.intermediate
        self.narrow = layer.a.type in [TYPES[dtype] for dtype in BYTES]
        self.allocate = allocator(self.dtype, x.device, zeros=tensors[COUNTS] is not None)
        call, operands = layer.describe(parameters)
        if out is not None:
            check_tensor("out", out, [self.dtype], ("x", x), [self.shape])
            self.in_place = not out.is_neg() and (has_lines(out[None]) if out.dim() == 2 else out.is_contiguous())
            self.may_be_x = out.dtype == x.dtype and out.shape == x.shape and out.stride() == x.stride()
            self.apart, self.apart_but_for_x = Apart(out, named), Apart(out, named | {"x": None})
            call.out_stride = strides_of(out[None]).stride if self.in_place and out.dim() == 2 else 0
        if workspace is not None:
            if not isinstance(workspace, Tensor) or not workspace.is_contiguous() or workspace.device != x.device:
                raise ValueError(f"workspace must be a contiguous tensor on {x.device}")
            self.workspace_apart = Apart(workspace, named | {"out": out}, "workspace")
        self.launch = Launch(kernel_for("fused_moe", x.device, layer.a, layer.b, self.dtype), call, operands, x.device)

    def run(self, tensors: Any, out: Tensor | None = None, workspace: Tensor | None = None) -> Tensor:
        if workspace is not None:
            self.workspace_apart.check(workspace, (*tensors, out))
        if out is None:
            out = self.allocate(self.shape)
            self.launch(out, tensors, self._bytes_to_write, workspace)
        elif out.numel():
            is_x = self.may_be_x and out.data_ptr() == tensors[X].data_ptr()
            (self.apart_but_for_x if is_x else self.apart).check(out, tensors)
            if self.in_place:
                self.launch(out, tensors, self._bytes_to_write, workspace)
                torch.autograd.graph.increment_version(out)
            else:
                with torch.no_grad():  # it starts as a copy, so that rows beyond the counts keep their values
                    result = out.clone(memory_format=torch.contiguous_format)
                    self.launch(result, tensors, self._bytes_to_write, workspace)
                    out.copy_(result)
        return out

    def _bytes_to_write(self, tensors: Any) -> int:
        """For each slot the layer writes its activations and a result, in fp16 as float32. FP8 tokens are copied."""
        (tokens, hidden), experts, expert_map = tensors[X].shape, len(tensors[W13]), tensors[EXPERT_MAP]
        here = torch.arange(experts) if expert_map is None else (expert_map >= 0).nonzero()
        slots = tensors[COUNTS] if tensors[TOPK_IDS] is None else torch.isin(tensors[TOPK_IDS].long(), here)
        size, wide = 1 if self.narrow else 2, 4 if self.dtype == torch.float16 else 0
        slot = hidden * (wide or 2) + self.intermediate * (size + wide * (size - 1))
        return int(slots.long().sum() * slot + (2 + size % 2) * tokens * hidden)
