"""Grouped, quantized matrix multiplication. GPU tensors run on the GPU, and CPU tensors on Quilt's simulator."""

from quilt_gemm._grouped_gemm import grouped_gemm

__all__ = ["grouped_gemm"]
