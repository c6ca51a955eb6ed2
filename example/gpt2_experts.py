"""Real weights: GPT-2's MLP matrices as the experts of one grouped FP8 product.

Expert i is the first MLP matrix of layer i, and its rows are that layer's real inputs for some of a text's tokens.
Needs `transformers`, which downloads openai-community/gpt2 unless --model names a folder.
"""

import argparse
import sys

import torch
from torch import Tensor
from transformers import AutoModel, AutoTokenizer

import quilt_gemm

BLOCK = 128
ROWS = [37, 0, 5, 130, 1, 64, 18, 0, 91, 3, 48, 12]
TEXT = (
    "A quilt is sewn from many small pieces of cloth, and no two of them need be the same size. The maker lays them "
    "out on a table, turns them this way and that, and joins them edge to edge until they cover a bed. Some pieces "
    "come from old shirts, and others from curtains that faded in the sun. In winter the work goes slowly, because the "
    "light is gone by four in the afternoon. When the top is finished it is stretched on a frame over a layer of wool, "
    "and the neighbours come to help with the stitching. They talk about the harvest, the price of flour and the new "
    "bridge over the river, and by evening nobody can tell whose stitches are whose."
)


def load(name: str) -> tuple[Tensor, Tensor]:
    """Return activations [rows, K] and weights [experts, N, K]."""
    model = AutoModel.from_pretrained(name).eval()
    inputs: list[Tensor] = []
    for layer in model.h:
        layer.mlp.register_forward_pre_hook(lambda _, args: inputs.append(args[0][0]))
    model(**AutoTokenizer.from_pretrained(name)(TEXT, return_tensors="pt"))
    activations = torch.cat([x[len(x) - rows :] for x, rows in zip(inputs, ROWS, strict=True)])
    return activations, torch.stack([layer.mlp.c_fc.weight.T for layer in model.h]).contiguous()


def quantize(x: Tensor, block_rows: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return FP8 values, a scale for each block of `block_rows` x 128, and what the two stand for."""
    blocks = x.unflatten(-1, (-1, BLOCK)).unflatten(-3, (-1, block_rows))
    scales = blocks.abs().amax((-3, -1), keepdim=True) / torch.finfo(torch.float8_e4m3fn).max
    values = (blocks / scales.clamp(min=torch.finfo(torch.float32).tiny)).to(torch.float8_e4m3fn)
    return values.view(x.shape), scales.squeeze((-3, -1)), (values.float() * scales).view(x.shape)


def product(a: Tensor, b: Tensor) -> Tensor:
    return torch.cat([rows @ weights.T for rows, weights in zip(a.split(ROWS), b, strict=True)])


def worst_row_error(result: Tensor, expected: Tensor) -> float:
    return float(((result - expected).norm(dim=1) / expected.norm(dim=1)).max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="openai-community/gpt2")
    device = "cuda" if torch.cuda.is_available() else "cpu"
    x, w = (tensor.to(device) for tensor in load(parser.parse_args().model))
    print(f"{len(w)} experts of {w.shape[1]} x {w.shape[2]}, with {ROWS} rows, on {device}", flush=True)

    a, a_scale, dequantized_x = quantize(x, 1)
    b, b_scale, dequantized_w = quantize(w, BLOCK)
    offsets = torch.tensor(ROWS, device=device).cumsum(0).int()
    result = quilt_gemm.grouped_gemm(a, b, offsets, a_scale=a_scale, b_scale=b_scale, out_dtype=torch.float32)

    of_fp8 = worst_row_error(result, product(x, w))
    of_kernel = worst_row_error(result.double(), product(dequantized_x.double(), dequantized_w.double()))
    print(f"relative error of the worst row against float32:                  {of_fp8:.1e}")
    print(f"relative error of the worst row against dequantize-then-multiply: {of_kernel:.1e}")
    if not of_kernel < (1e-3 if device == "cuda" else 1e-5):  # Hopper's FP8 sums are short: see docs/numbers.md
        sys.exit("the kernel does not match the reference")
    print("verified")


if __name__ == "__main__":
    with torch.no_grad():
        main()
