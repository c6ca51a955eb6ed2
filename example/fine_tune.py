"""Fine-tune a small mixture-of-experts model twice, with Quilt's experts and with PyTorch's, and plot both losses.

The model learns the bytes of Quilt's tests, and is then tuned on its headers.
With no GPU, give small sizes: the simulator is slow.
"""

import argparse
import copy
import sys
from pathlib import Path
from typing import Any

import torch
from matplotlib import pyplot
from torch import Tensor
from transformers import AutoModelForCausalLM, Qwen3MoeConfig

import quilt_gemm.integrations.transformers  # noqa: F401  (it registers the name)

ROOT = Path(__file__).resolve().parents[1]


def train(model: Any, experts: str, batches: Tensor, rate: float) -> Tensor:
    """The parameters stay float32, and autocast runs the products in bfloat16."""
    model.set_experts_implementation(experts)
    optimizer, losses = torch.optim.AdamW(model.parameters(), rate), []
    for tokens in batches:
        with torch.autocast(tokens.device.type, torch.bfloat16):
            loss = model(tokens, labels=tokens).loss
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        losses.append(loss.detach())
    return torch.stack(losses).cpu()


def batches_of(pattern: str, steps: int, batch: int, length: int) -> Tensor:
    text = torch.tensor(list(b"".join(path.read_bytes() for path in sorted(ROOT.glob(pattern)))))
    return text[torch.randint(len(text) - length, (steps, batch, 1)) + torch.arange(length)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("steps", 200), ("batch", 32), ("length", 128), ("width", 256)):
        parser.add_argument(f"--{name}", type=int, default=default, help=f"({default})")
    parser.add_argument("--plot", type=Path, default=Path("fine_tune.svg"), help="(fine_tune.svg)")
    args = parser.parse_args()
    device, sizes = "cuda" if torch.cuda.is_available() else "cpu", (args.steps, args.batch, args.length)
    torch.manual_seed(0)
    config = Qwen3MoeConfig(
        vocab_size=256,
        hidden_size=args.width,
        moe_intermediate_size=args.width // 2,
        num_experts=8,
        num_experts_per_tok=2,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=4,
    )
    model = AutoModelForCausalLM.from_config(config).to(device).train()
    train(model, "eager", batches_of("test/**/*.cpp", *sizes).to(device), 1e-3)  # this is its pre-training

    batches = batches_of("include/**/*.hpp", *sizes).to(device)
    ours, theirs = (train(copy.deepcopy(model), experts, batches, 2e-4) for experts in ("quilt", "eager"))
    figure, axes = pyplot.subplots(figsize=(7, 3.5), layout="constrained")
    axes.plot(theirs, linewidth=3, color="lightgray", label="PyTorch")
    axes.plot(ours, linewidth=1, label="Quilt")
    axes.set(xlabel="step", ylabel="loss")
    axes.legend()
    figure.savefig(args.plot)
    gap = float((ours / theirs - 1).abs().max())
    print(
        f"the loss went from {ours[0]:.3f} to {ours[-1]:.3f}, and was at most {gap:.2%} from PyTorch's; see {args.plot}"
    )
    if not gap < 0.01:
        sys.exit("wrong")
    print("verified")


if __name__ == "__main__":
    main()
