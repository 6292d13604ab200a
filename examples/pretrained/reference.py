#!/usr/bin/env python3
"""Writes the PyTorch values that the `resnet` and `gpt` examples check themselves against.

pip install timm torch transformers
python examples/pretrained/reference.py
"""

from collections.abc import Iterable
from pathlib import Path

import timm
import torch
import transformers

EXAMPLES = Path(__file__).parent.parent


def write(path: str, about: str, values: Iterable[float]) -> None:
    lines = [f"# {about}", f"# From pretrained/reference.py, on PyTorch {torch.__version__}."]
    lines += [f"{value:.6f}" for value in values]
    (EXAMPLES / path).write_text("\n".join(lines) + "\n")


def resnet() -> None:
    """The input is whole numbers over 64, so every library computes the same bits for it."""
    model = timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True).eval()
    index = torch.arange(3 * 224 * 224)
    image = ((index * index % 251 - 125) / 64).reshape(1, 3, 224, 224)
    about = "timm/resnet18.a1_in1k: every 10th logit for the test image."
    write("resnet/logits.txt", about, model(image)[0, ::10].tolist())


def gpt() -> None:
    name = "distilbert/distilgpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(name).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokens = tokenizer("The keeper of the lighthouse wrote in his log that", return_tensors="pt")
    about = f"{name}: every 4,001st of the logits at all positions of the test prompt."
    write("gpt/logits.txt", about, model(**tokens).logits.flatten()[::4001].tolist())
    greedy = model.generate(**tokens, max_new_tokens=12, do_sample=False)
    (EXAMPLES / "gpt/greedy.txt").write_text(tokenizer.decode(greedy[0]))


if __name__ == "__main__":
    with torch.no_grad():
        resnet()
        gpt()
