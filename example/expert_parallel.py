"""One layer whose experts are spread over several processes. Its result and gradients are checked against one's.

    torchrun --nproc-per-node 2 example/expert_parallel.py

With a GPU for each process they talk by RCCL or NCCL. Otherwise they run on the simulator, and talk by Gloo.
"""

import os
import sys
from typing import Any

import torch
import torch.distributed as dist

# PyTorch imports this on first use. After init_process_group it would keep the group's threads alive, which can abort
# the process at its exit.
import torch.distributed.nn
from torch import Tensor

import quilt_gemm

EXPERTS, TOP_K, HIDDEN, INTERMEDIATE = 8, 2, 128, 64


class Exchange(torch.autograd.Function):
    """Rows go to other processes, and their gradients come back the same way."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, sent: list[int], received: list[int]) -> Tensor:
        ctx.back = received, sent
        result = rows.new_empty(sum(received), *rows.shape[1:])
        dist.all_to_all_single(result, rows.contiguous(), received, sent)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return exchange(gradient, *ctx.back), None, None


def exchange(rows: Tensor, sent: list[int], received: list[int]) -> Tensor:
    return Exchange.apply(rows, sent, received)  # type: ignore[no-any-return]


def expert_parallel_moe(x: Tensor, w13: Tensor, w2: Tensor, weights: Tensor, ids: Tensor, owners: Tensor) -> Tensor:
    """`w13` and `w2` have this process's experts, and `owners` names the process of each of all the experts."""
    local = owners == dist.get_rank()
    expert_map = torch.where(local, local.cumsum(0) - 1, -1)

    # A token travels once to each process that has any of its experts.
    processes = torch.arange(dist.get_world_size(), device=x.device)
    wanted = (owners[ids] == processes[:, None, None]).any(2)
    tokens, ones = wanted.nonzero()[:, 1], [1] * len(processes)
    sent, received = wanted.sum(1).tolist(), exchange(wanted.sum(1), ones, ones).tolist()
    their_x, their_weights, their_ids = (exchange(rows[tokens], sent, received) for rows in (x, weights, ids))

    partial = quilt_gemm.fused_moe(their_x, w13, w2, their_weights, their_ids, expert_map=expert_map)

    total = torch.zeros_like(x, dtype=torch.float32)
    for indices, rows in zip(tokens.split(sent), exchange(partial, received, sent).split(sent), strict=True):
        total[indices] += rows
    return total.to(x.dtype)


def main() -> None:
    on_gpus = torch.cuda.device_count() >= int(os.environ["LOCAL_WORLD_SIZE"])
    if on_gpus:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    device = "cuda" if on_gpus else "cpu"
    dist.init_process_group("nccl" if on_gpus else "gloo")
    rank = dist.get_rank()

    torch.manual_seed(0)  # every process makes all the weights, for the check
    w13 = (torch.randn(EXPERTS, 2 * INTERMEDIATE, HIDDEN) / HIDDEN**0.5).to(device, torch.bfloat16)
    w2 = (torch.randn(EXPERTS, HIDDEN, INTERMEDIATE) / INTERMEDIATE**0.5).to(device, torch.bfloat16)
    torch.manual_seed(1 + rank)
    x = torch.randn(10 + 3 * rank, HIDDEN).to(device, torch.bfloat16)
    weights, ids = torch.randn(len(x), EXPERTS, device=device).softmax(1).topk(TOP_K)

    owners = torch.arange(EXPERTS, device=device) % dist.get_world_size()
    inputs, gradient = [tensor.requires_grad_() for tensor in (x, weights, w13, w2)], torch.randn_like(x)
    spread = expert_parallel_moe(x, w13[owners == rank], w2[owners == rank], weights, ids, owners)
    alone = quilt_gemm.fused_moe(x, w13, w2, weights, ids)
    errors = []
    ours, wanted = ([each.float() for each in (y, *torch.autograd.grad(y, inputs, gradient))] for y in (spread, alone))
    for total in (*ours[3:], *wanted[3:]):  # the experts' gradients come from every process's tokens
        dist.all_reduce(total)
    for result, expected in zip(ours, wanted, strict=True):  # each process rounds its part of a sum
        errors.append(((result - expected).flatten(1).norm(dim=1) / expected.flatten(1).norm(dim=1).clamp(1e-30)).max())
    error = torch.stack(errors).detach().nan_to_num(1).max()
    dist.all_reduce(error, dist.ReduceOp.MAX)
    dist.destroy_process_group()
    if not error < 2**-7:
        sys.exit(f"a token or an expert differs by {error:.1e}")
    if rank == 0:
        print("verified")


if __name__ == "__main__":
    main()
