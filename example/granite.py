"""Run a mixture-of-experts model from the Hugging Face hub with Quilt's layer, then save it and load it again.

It downloads 2.7 GB. With no GPU the simulator takes minutes for each token.
"""

import argparse
import sys
import tempfile
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer

import quilt_gemm.integrations.transformers  # noqa: F401  (it registers the name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="Paris")
    parser.add_argument("--model", default="ibm-granite/granite-3.1-1b-a400m-instruct")
    args = parser.parse_args()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    tokenizer = AutoTokenizer.from_pretrained(args.model)
    tokens = tokenizer(args.prompt, return_tensors="pt").input_ids.to(device)

    def load(name: str, experts: str) -> Any:
        return AutoModelForCausalLM.from_pretrained(name, dtype=torch.bfloat16, experts_implementation=experts).to(
            device
        )

    @torch.no_grad()
    def logits_of(model: Any) -> Tensor:
        logits: Tensor = model(tokens).logits[0, -1].float()
        return logits

    model = load(args.model, "quilt")
    logits = logits_of(model)
    print(f"{args.prompt!r} goes on with {tokenizer.decode(logits.argmax())!r}")
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        expected = logits_of(load(folder, "eager"))
    error = float((logits - expected).norm() / expected.norm())
    print(f"the saved model's logits, with transformers' own experts, differ by {error:.1e}")
    if not error < 0.03:
        sys.exit("wrong")
    print("verified")


if __name__ == "__main__":
    main()
