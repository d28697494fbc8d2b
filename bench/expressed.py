"""The share of the distinct calls in six models' training steps that opjudge expresses. See docs/watch.md.

The models are small configurations with random weights. All but the U-Net are those of transformers.
"""

from __future__ import annotations

import argparse
import warnings
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
import transformers
from torch import Tensor, nn

from opjudge.tracing.recorder import tensors_in
from opjudge.watching.events import Event, Judged, LeftOut
from opjudge.watching.journal import Journal
from opjudge.watching.keepers import Judge, Task
from opjudge.watching.recorder import Recorder
from opjudge.watching.settings import Settings

SIZES = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
WORDS = 100

Setup = tuple[nn.Module, Callable[[], Tensor]]  # a model and its loss


def _text(model: Any, device: str) -> Setup:
    tokens, mask = torch.randint(WORDS, (2, 16), device=device), torch.ones(2, 16, device=device).long()
    mask[1, 12:] = 0
    return model, lambda: model(tokens, attention_mask=mask, labels=tokens).loss


def gpt2(device: str) -> Setup:
    config = transformers.GPT2Config(vocab_size=WORDS, n_positions=16, n_embd=32, n_layer=2, n_head=4)
    return _text(transformers.GPT2LMHeadModel(config), device)


def llama(device: str) -> Setup:
    config = transformers.LlamaConfig(vocab_size=WORDS, num_key_value_heads=2, **SIZES)
    return _text(transformers.LlamaForCausalLM(config), device)


def bert(device: str) -> Setup:
    return _text(transformers.BertForMaskedLM(transformers.BertConfig(vocab_size=WORDS, **SIZES)), device)


def vit(device: str) -> Setup:
    model = transformers.ViTForImageClassification(
        transformers.ViTConfig(image_size=16, patch_size=4, **SIZES)
    )
    x = torch.randn(2, 3, 16, 16, device=device)
    return model, lambda: model(x, labels=torch.arange(2, device=device)).loss


def resnet(device: str) -> Setup:
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[2, 2])
    model, x = transformers.ResNetForImageClassification(config), torch.randn(2, 3, 32, 32, device=device)
    return model, lambda: model(x, labels=torch.arange(2, device=device)).loss


class UNet(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        widths = [(3, 8), (8, 16), (16, 16), (32, 16), (16, 8)]
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Conv2d(a, b, 3, padding=1), nn.GroupNorm(4, b), nn.SiLU()) for a, b in widths
        )
        self.up, self.head = nn.ConvTranspose2d(16, 8, 2, 2), nn.Conv2d(8, 1, 1)

    def forward(self, x: Tensor) -> Any:
        top = self.blocks[0](x)
        middle = self.blocks[1](F.max_pool2d(top, 2))
        bottom = F.interpolate(self.blocks[2](F.avg_pool2d(middle, 2)), scale_factor=2, mode="bilinear")
        middle = self.blocks[3](torch.cat([middle, bottom], 1))
        return self.head(self.blocks[4](torch.cat([top, self.up(middle)], 1)))


def unet(device: str) -> Setup:
    model, x = UNet(), torch.randn(2, 3, 16, 16, device=device)
    return model, lambda: F.binary_cross_entropy_with_logits(model(x), (x[:, :1] > 0).float())


MODELS = {setup.__name__: setup for setup in (gpt2, llama, bert, vit, resnet, unet)}


def shapes_of(arguments: Any) -> object:
    return tuple((tensor.shape, tensor.dtype) for tensor in tensors_in(arguments))


class Census(Judge):
    """A call is distinct by its operator and its tensors' shapes and dtypes."""

    def __init__(self) -> None:
        super().__init__(Settings(out="watched"), self._note)
        self.judged: dict[object, Judged] = {}
        self.left_out: dict[object, LeftOut] = {}
        self.shapes: object = None  # of the call in progress

    def after(self, task: Task, results: Any) -> None:
        self.shapes = shapes_of(task.tensors)
        super().after(task, results)

    def _note(self, event: Event) -> None:
        if isinstance(event, LeftOut) and event.computes:
            self.left_out[event.call.name, event.call.part, self.shapes] = event
        elif isinstance(event, Judged):
            key = (event.call.name, event.call.site.phase == "optimizer", self.shapes)
            self.judged[key] = event if event.record else self.judged.get(key, event)

    def share(self, *, of_optimizer: bool) -> str:
        judged, left_out = (
            sum((event.call.site.phase == "optimizer") == of_optimizer for event in events.values())
            for events in (self.judged, self.left_out)
        )
        return f"{judged} of {judged + left_out} ({judged / (judged + left_out):.1%})"


class CensusRecorder(Recorder):
    def __init__(self, census: Census) -> None:
        super().__init__(census, (Journal(), Journal()))
        self._census = census

    def __torch_dispatch__(self, op: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        self._census.shapes = shapes_of(args)
        return super().__torch_dispatch__(op, types, args, kwargs)


def measure(name: str, o: argparse.Namespace) -> None:
    torch.manual_seed(0)
    model, loss = MODELS[name](o.device)
    parameters = list(model.to(o.device).train().parameters())
    optimizer = torch.optim.AdamW(parameters, foreach=o.optimizer == "foreach", fused=o.optimizer == "fused")
    census = Census()
    with CensusRecorder(census).recording():
        with torch.autocast(o.device, torch.bfloat16, enabled=o.bf16):
            value = loss()
        torch.autograd.backward(value)
        nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()
    shares = census.share(of_optimizer=False), census.share(of_optimizer=True)
    print(f"{name}: model and clipping {shares[0]}, optimizer {shares[1]}", flush=True)
    notes = [f"not expressed: {e.call.name}: {e.reason}" for e in census.left_out.values()]
    notes += [f"finding: {e.call.name}: {e.details.strip()}" for e in census.judged.values() if e.record]
    for note, count in Counter(notes).items():
        print(f"  {count} {note}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--optimizer", choices=["plain", "foreach", "fused"], default="foreach")
    parser.add_argument("--bf16", action="store_true", help="under autocast")
    o = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in o.models:
        measure(name, o)


if __name__ == "__main__":
    main()
