"""Times a model of transformers that has Qwen3-30B-A3B's layers, with each implementation of its experts."""

import statistics
import time
from collections.abc import Callable

import torch
import transformers

import quilt_gemm.integrations.transformers  # noqa: F401

_LAYERS, _PREFILL, _NEW_TOKENS = 8, (4, 2048), 32  # the whole model has 48 layers
_IMPLEMENTATIONS = ("quilt", "grouped_mm", "batched_mm", "eager")


def _seconds(run: Callable[[], object]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    run()
    torch.cuda.synchronize()
    return time.perf_counter() - start


@torch.inference_mode()
def report(rounds: int) -> None:
    config = transformers.Qwen3MoeConfig(
        hidden_size=2048,
        moe_intermediate_size=768,
        num_experts=128,
        num_experts_per_tok=8,
        num_attention_heads=32,
        num_key_value_heads=4,
        head_dim=128,
        norm_topk_prob=True,
        num_hidden_layers=_LAYERS,
    )
    with torch.device("cuda"):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
        tokens = torch.randint(config.vocab_size, _PREFILL)
    lengths = {"min_new_tokens": _NEW_TOKENS, "max_new_tokens": _NEW_TOKENS}
    works = {
        "prefill": (tokens.numel(), lambda: model(tokens, logits_to_keep=1, use_cache=False)),
        "generate": (_NEW_TOKENS, lambda: model.generate(tokens[:1, :16], do_sample=False, pad_token_id=0, **lengths)),
    }
    experts, x = model.model.layers[0].mlp, torch.randn(1, 64, config.hidden_size, dtype=torch.bfloat16, device="cuda")
    results = []
    for name in ("quilt", "eager"):
        model.set_experts_implementation(name)
        results.append(experts(x).float())
    if not (results[0] - results[1]).norm() < 0.02 * results[1].norm():
        raise ArithmeticError("quilt is wrong in the model")

    print(f"\ntokens a second, {_LAYERS} layers, transformers {transformers.__version__}")
    for work, (count, run) in works.items():
        # batched_mm copies an expert's weights for each token, which a prefill has no memory for.
        times: dict[str, list[float]] = {
            name: [] for name in _IMPLEMENTATIONS if (name, work) != ("batched_mm", "prefill")
        }
        for _ in range(1 + min(rounds, 5)):
            for name, spans in times.items():
                model.set_experts_implementation(name)
                spans.append(_seconds(run))
        rates = {name: count / statistics.median(spans[1:]) for name, spans in times.items()}
        speed = rates["quilt"] / max(rate for name, rate in rates.items() if name != "quilt")
        print(f"{work:<10}" + "".join(f"  {name} {rate:,.0f}" for name, rate in rates.items()) + f"  speed {speed:.3f}")
