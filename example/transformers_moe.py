"""Swap Quilt's layer into a Mixtral, Qwen3-MoE or gpt-oss model of Hugging Face transformers 5."""

import sys
from typing import Any

import torch
import transformers
from torch import Tensor, nn

import quilt_gemm


class QuiltExperts(nn.Module):
    def __init__(self, experts: nn.Module) -> None:
        super().__init__()
        weights = dict(experts.named_parameters())
        self.w13, self.w2 = weights["gate_up_proj"].data, weights["down_proj"].data
        self.options: dict[str, Any] = {}
        if "down_proj_bias" in weights:  # gpt-oss, which also stores its weights transposed
            self.w13, self.w2 = self.w13.mT.contiguous(), self.w2.mT.contiguous()
            self.options = {"w13_bias": weights["gate_up_proj_bias"].data, "w2_bias": weights["down_proj_bias"].data}
            self.options |= {"activation": "clamped_silu", "interleaved": True}

    def forward(self, x: Tensor, topk_ids: Tensor, topk_weights: Tensor) -> Tensor:
        return quilt_gemm.fused_moe(x, self.w13, self.w2, topk_weights, topk_ids, **self.options)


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
    if not error < 0.02:
        sys.exit("wrong")
    print("verified")


if __name__ == "__main__":
    main()
