"""Measures `opjudge watch` on real models. See docs/watch.md.

MODEL is distilgpt2 or resnet18, which are downloaded, or gpt2-random or resnet18-random, which are not.
"""

from __future__ import annotations

import argparse
import contextlib
import io
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

import opjudge

TEXT = "The kernel was right on every test, and the model still gave other numbers on the new device."


class Model:
    def __init__(self, o: argparse.Namespace) -> None:
        torch.manual_seed(0)
        self.device, self.is_text = o.device, "gpt2" in o.model
        self.net, self.input = self._language_model(o) if self.is_text else self._resnet(o)
        self.net, self.input = self.net.to(o.device), self.input.to(o.device)
        self.optimizer = torch.optim.AdamW(self.net.parameters(), 1e-5)
        self._call = torch.compile(self.net) if o.compile else self.net

    @staticmethod
    def _language_model(o: argparse.Namespace) -> tuple[Any, Tensor]:
        import transformers

        if o.model == "gpt2-random":
            sizes = {
                "n_layer": o.layers,
                "vocab_size": o.vocabulary,
                "n_embd": o.width,
                "n_head": o.width // 64,
            }
            config = transformers.GPT2Config(
                **sizes, resid_pdrop=0, embd_pdrop=0, attn_pdrop=0, use_cache=False
            )
            return transformers.GPT2LMHeadModel(config), torch.randint(o.vocabulary, (o.batch, o.size))
        words = transformers.AutoTokenizer.from_pretrained("distilbert/distilgpt2")(TEXT * 48).input_ids
        net = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
        return net, torch.tensor(words[: o.batch * o.size]).view(o.batch, o.size)

    @staticmethod
    def _resnet(o: argparse.Namespace) -> tuple[Any, Tensor]:
        import timm

        net = timm.create_model("resnet18.a1_in1k", pretrained=o.model == "resnet18")
        return net, torch.randn(o.batch, 3, o.size, o.size)

    def _loss(self, dtype: str) -> Tensor:
        with torch.autocast(self.device, torch.bfloat16, enabled=dtype == "bf16"):
            if self.is_text:
                return self._call(self.input, labels=self.input).loss
            labels = torch.arange(len(self.input), device=self.device)
            return torch.nn.functional.cross_entropy(self._call(self.input), labels)

    def inference(self, dtype: str) -> None:
        self.net.eval()
        with torch.no_grad():
            self._loss(dtype).item()

    def gradients(self, dtype: str) -> None:
        self.net.train()
        self.optimizer.zero_grad()
        self._loss(dtype).backward()

    def training(self, dtype: str) -> None:
        self.gradients(dtype)
        self.optimizer.step()
        next(self.net.parameters()).view(-1)[0].item()


def watched(work: Callable[[], None], **options: Any) -> Any:
    with contextlib.redirect_stdout(io.StringIO()), opjudge.watch(raises=False, **options) as watch:
        work()
    return watch


def clean(model: Model, o: argparse.Namespace) -> None:
    for dtype in o.dtypes:
        for work in o.work:
            watch = watched(partial(getattr(model, work), dtype), out=o.out)
            print(f"== {work}, {dtype}\n{watch}", flush=True)
            for check in watch.checks:
                if check["op"].startswith("compiled."):
                    print(f"{check['id']}: {check['verdict']}, {check['bound_share']} of the bound")


def seconds(work: Callable[[], Any]) -> tuple[float, float]:
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return time.perf_counter() - wall, time.process_time() - cpu


def cost(model: Model, o: argparse.Namespace) -> None:
    """The first watched step also works out each call's case, and compiles a compiled model again."""
    for dtype in o.dtypes:
        for name in o.work:
            work = partial(getattr(model, name), dtype)
            plain = min(seconds(work) for _ in range(3))
            with opjudge.watch(raises=False, out=o.out):
                steps = [seconds(work) for _ in range(o.steps)]
            for number, slow in enumerate(steps, 1):
                print(
                    f"== {name}, {dtype}: plain {plain[0]:.3f} s, watched step {number} {slow[0]:.2f} s: "
                    f"{slow[0] / plain[0]:.0f} times ({slow[1] / plain[1]:.0f} times in CPU time)",
                    flush=True,
                )


def faults(model: Model, o: argparse.Namespace) -> None:
    from watch_faults import FAULTS, planted

    for fault in (f for f in FAULTS if f.is_for_text == model.is_text):
        with planted(fault, model.net):
            work = model.gradients if fault.in_backward else model.inference
            watch = watched(partial(work, "f32"), out=o.out)
        site = watch.wrong[0]["site"] if watch.wrong else {}
        is_named = site.get("module") == fault.layer and fault.op in site["call"]
        print(f"{'named' if is_named else 'MISSED'}: {fault.what}: {site}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["clean", "faults", "cost"])
    parser.add_argument("model", choices=["distilgpt2", "resnet18", "gpt2-random", "resnet18-random"])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--dtypes", nargs="+", default=["f32", "bf16"])
    parser.add_argument("--work", nargs="+", default=["inference", "training"])
    parser.add_argument("--batch", type=int, default=2)
    parser.add_argument("--size", type=int, default=32, help="tokens, or pixels on a side")
    parser.add_argument("--layers", type=int, default=12, help="of gpt2-random")
    parser.add_argument("--width", type=int, default=768, help="of gpt2-random")
    parser.add_argument("--vocabulary", type=int, default=50257, help="of gpt2-random")
    parser.add_argument("--steps", type=int, default=1, help="that `cost` watches")
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--out", default="watched")
    o = parser.parse_args()
    warnings.simplefilter("ignore")
    {"clean": clean, "faults": faults, "cost": cost}[o.measure](Model(o), o)


if __name__ == "__main__":
    main()
