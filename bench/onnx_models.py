"""Imports real ONNX models with --tensors, and prints the share expressed, the verdicts and the costs.

    python bench/onnx_models.py build/opjudge

It needs torch, transformers, onnx and onnxruntime, and downloads two models of about 100 MB each.
"""

import json
import re
import resource
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import torch
import transformers
from huggingface_hub import hf_hub_download
from onnx import helper

SIZES = ("--size", "sequence_length=32", "--size", "batch_size=2")
LARGE_SIDE = 12288  # four f32 weights of this side squared are 2.25 GiB


def exported(folder: Path) -> Iterator[Path]:
    tokens = {"input_ids": torch.ones(2, 32, dtype=torch.long)}
    tokens["attention_mask"] = tokens["input_ids"].clone()
    for name, source in [
        ("minilm", "sentence-transformers/all-MiniLM-L6-v2"),
        ("resnet50", "microsoft/resnet-50"),
    ]:
        model = transformers.AutoModel.from_pretrained(source).eval()
        for label, dtype in [("f32", torch.float32), ("f16", torch.float16)]:
            inputs = tokens if name == "minilm" else {"image": torch.ones(1, 3, 224, 224, dtype=dtype)}
            path = folder / f"{name}-{label}.onnx"
            torch.onnx.export(
                model.to(dtype), tuple(inputs.values()), path, input_names=list(inputs), dynamo=False
            )
            yield path


def large(folder: Path) -> Path:
    nodes, weights, random = [], [], np.random.default_rng(0)
    for layer in range(4):
        (random.standard_normal((LARGE_SIDE, LARGE_SIDE), "f4") * LARGE_SIDE**-0.5).tofile(
            folder / f"w{layer}"
        )
        weight = onnx.TensorProto(name=f"w{layer}", data_type=onnx.TensorProto.FLOAT, dims=[LARGE_SIDE] * 2)
        weight.data_location = onnx.TensorProto.EXTERNAL
        weight.external_data.add(key="location", value=weight.name)
        weights.append(weight)
        nodes.append(helper.make_node("MatMul", [f"x{layer}", weight.name], [f"p{layer}"]))
        nodes.append(helper.make_node("Tanh", [f"p{layer}"], [f"x{layer + 1}"]))
    x, y = ([helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, [1, LARGE_SIDE])] for n in ("x0", "x4"))
    graph = helper.make_graph(nodes, "large", x, y, weights)
    onnx.save(
        helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 20)]),
        folder / "large.onnx",
    )
    return folder / "large.onnx"


def seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(program: str, name: str, path: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        cases, report, start = f"{folder}/cases", Path(folder) / "report.json", seconds()
        words = [program, "import", "--tensors", *SIZES, "--out", cases, str(path)]
        printed = subprocess.run(words, stdout=subprocess.PIPE, text=True, check=True).stdout
        cost = seconds() - start
        words = [program, "run", cases, "--backend", "observed", "--json", str(report)]
        subprocess.run(words, stdout=subprocess.DEVNULL, check=False)
        checks = json.loads(report.read_text())["checks"]
    verdicts = Counter(check["verdict"] for check in checks)
    verdicts += Counter("weak as a whole" for check in checks if check["op"] == "model" and "weak" in check)
    [share] = re.findall(r"Expressed (.*?\))", printed)
    print(
        f"| {name} | {share} | {', '.join(f'{n} {v}' for v, n in verdicts.items())} | {cost:.0f} |",
        flush=True,
    )


def main(program: str) -> None:
    warnings.simplefilter("ignore")
    print("| Model | Expressed | Cases | CPU seconds to import |\n|---|---|---|---|")
    measure(
        program,
        "Xenova/all-MiniLM-L6-v2",
        Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")),
    )
    with tempfile.TemporaryDirectory() as folder:
        for path in exported(Path(folder)):
            measure(program, path.stem, path)
        measure(program, "four products, 2.25 GiB", large(Path(folder)))


if __name__ == "__main__":
    main(sys.argv[1])
