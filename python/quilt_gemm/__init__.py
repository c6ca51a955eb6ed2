"""Grouped, quantized matrix multiplication. GPU tensors run on the GPU, and CPU tensors on Quilt's simulator."""

from quilt_gemm._convert import ocp_to_fnuz
from quilt_gemm._grouped_gemm import grouped_gemm
from quilt_gemm._native import presets

__all__ = ["grouped_gemm", "ocp_to_fnuz", "presets"]
