#!/usr/bin/env python3
"""Judges the right forms of attention on the activations of pretrained language models, head by head.

It needs PyTorch and transformers, and exits with 1 if a form is a finding.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import transformers
from arithmetic import Tensor
from judging import HALVES, Job, judge
from run import show_surprises

MODELS = ["distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"]
TOKENS = 200


def heads_of(name: str, text: str) -> Iterator[Job]:
    attend, calls = torch.nn.functional.scaled_dot_product_attention, []

    def record(q: Tensor, k: Tensor, v: Tensor, **options: Any) -> Tensor:
        calls.append((q, k, v, attend(q, k, v, **options)))
        return calls[-1][-1]

    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    tokens = transformers.AutoTokenizer.from_pretrained(name)(text, return_tensors="pt").input_ids[:, :TOKENS]
    with mock.patch("torch.nn.functional.scaled_dot_product_attention", record):
        loss = model(input_ids=tokens, labels=tokens).loss
    upstreams = torch.autograd.grad(loss, [call[-1] for call in calls])
    for layer, ((q, k, v, _), g) in enumerate(zip(calls, upstreams, strict=True)):
        scaled, heads = g / (16 * g.std()), q.shape[1]  # as loss scaling keeps it within f16
        for head in range(heads):
            tensors = {"q": q, "k": k, "v": v, "grad.y": scaled}
            given = {
                key: x[0, head * x.shape[1] // heads].detach().contiguous() for key, x in tensors.items()
            }
            yield from (Job(f"{name}.{layer}.{head}", dtype, "model", 0, head=given) for dtype in HALVES)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help=f"a file, of which the models read {TOKENS} tokens")
    parser.add_argument("--models", nargs="+", default=MODELS, help="names on Hugging Face, or folders")
    parser.add_argument("--opjudge", default="opjudge", help="the program")
    options = parser.parse_args()
    text = options.text.read_text(encoding="utf-8")
    jobs = [job for name in options.models for job in heads_of(name, text)]
    outcomes = [outcome for job in jobs for outcome in judge(options.opjudge, [job])]
    show_surprises(outcomes)
    refused = sum(bool(outcome.findings) for outcome in outcomes)
    print(f"{refused} of {len(outcomes)} refused")
    raise SystemExit(refused > 0)


if __name__ == "__main__":
    main()
