"""Swap Quilt's layer into a Mixtral, Qwen3-MoE or gpt-oss model of Hugging Face transformers 5."""

import sys
import tempfile
from typing import Any

import torch
import transformers
from torch import Tensor, nn

import quilt_gemm

ACTIVATIONS = {"SiLU": "silu", "SiLUActivation": "silu", "GELUActivation": "gelu", "GELUTanh": "gelu_tanh"}


class QuiltExperts(nn.Module):
    """It keeps the experts' parameters under their own names, so the model saves, loads and moves as before."""

    def __init__(self, experts: Any) -> None:
        super().__init__()
        kind, gate = type(experts).__name__, type(getattr(experts, "act_fn", None)).__name__
        self.transposed = kind == "GptOssExperts" and (experts.alpha, experts.limit) == (1.702, 7)
        if not self.transposed and (kind not in ("MixtralExperts", "Qwen3MoeExperts") or gate not in ACTIVATIONS):
            raise ValueError(f"{kind} is not one of the experts, with an activation, that this adapter knows")
        self.activation = "clamped_silu" if self.transposed else ACTIVATIONS[gate]
        for name, parameter in experts.named_parameters():
            if self.transposed and parameter.dim() == 3:
                parameter.data = parameter.data.mT.contiguous().mT  # the same values, with K contiguous
            self.register_parameter(name, parameter)

    def forward(self, x: Tensor, topk_ids: Tensor, topk_weights: Tensor) -> Tensor:
        weights = dict(self.named_parameters())
        w13, w2 = (weights[name].mT if self.transposed else weights[name] for name in ("gate_up_proj", "down_proj"))
        return quilt_gemm.fused_moe(
            x,
            w13,
            w2,
            topk_weights,
            topk_ids,
            activation=self.activation,
            interleaved=self.transposed,
            w13_bias=weights.get("gate_up_proj_bias"),
            w2_bias=weights.get("down_proj_bias"),
        )


def main() -> None:
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    config = transformers.Qwen3MoeConfig(
        vocab_size=256,
        hidden_size=128,
        moe_intermediate_size=64,
        num_experts=8,
        num_experts_per_tok=2,
        num_hidden_layers=1,
        num_attention_heads=4,
        num_key_value_heads=2,
        initializer_range=0.1,
    )
    model = transformers.Qwen3MoeForCausalLM(config).to(device, torch.bfloat16).requires_grad_(False)
    tokens = torch.randint(256, (2, 9), device=device)
    before = model(tokens).logits.float()

    for layer in model.model.layers:
        layer.mlp.experts = QuiltExperts(layer.mlp.experts)

    error = float((model(tokens).logits - before).norm() / before.norm())
    print(f"the logits differ by {error:.1e}")
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        loaded = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16).to(device)
    if not (error < 0.02 and (loaded(tokens).logits - before).norm() < 0.02 * before.norm()):
        sys.exit("wrong")
    print("verified")


if __name__ == "__main__":
    main()
