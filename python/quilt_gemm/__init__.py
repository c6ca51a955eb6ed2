"""Grouped, quantized matrix multiplication. GPU tensors run on the GPU, and CPU tensors on Quilt's simulator."""

from quilt_gemm._activation import Activation
from quilt_gemm._checkpoints import from_awq, from_compressed_tensors, from_gptq, from_mxfp4, from_nvfp4
from quilt_gemm._convert import ocp_to_fnuz
from quilt_gemm._fused_moe import fused_moe
from quilt_gemm._grouped_gemm import grouped_gemm
from quilt_gemm._listing import backends, presets
from quilt_gemm._loader import Checkpoint
from quilt_gemm._packed import PackedWeights, preshuffle
from quilt_gemm._weight_gradient import weight_gradient

__version__ = "0.2.0"

__all__ = [
    "Activation",
    "Checkpoint",
    "PackedWeights",
    "backends",
    "from_awq",
    "from_compressed_tensors",
    "from_gptq",
    "from_mxfp4",
    "from_nvfp4",
    "fused_moe",
    "grouped_gemm",
    "ocp_to_fnuz",
    "presets",
    "preshuffle",
    "weight_gradient",
]
