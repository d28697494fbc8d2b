"""Writes a target's first inputs and its dictionary: seeds.py TARGET FOLDER"""

import json
import re
import struct
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def npy_files() -> Iterator[bytes]:
    for number, code in enumerate(["<f4", ">f8", "<f2", "|b1", "|u1", ">i2", "<i4", "<i8", ">u8"]):
        for shape, count in [((), 1), ((3,), 3), ((2, 3), 6), ((2, 0, 2), 0), ((2, 1, 2, 2), 8)]:
            version = number % 3 + 1
            header = repr({"descr": code, "fortran_order": number % 2 == 1, "shape": shape}).encode() + b"\n"
            length = struct.pack("<H" if version == 1 else "<I", len(header))
            yield b"\x93NUMPY" + bytes([version, 0]) + length + header + bytes(range(count * int(code[2])))


def safetensors_files() -> Iterator[bytes]:
    for dtype, width in [("F32", 4), ("BF16", 2), ("BOOL", 1), ("I16", 2), ("U64", 8)]:
        entry = {"dtype": dtype, "shape": [2, 3], "data_offsets": [0, 6 * width]}
        scalar = entry | {"shape": [], "data_offsets": [width, 2 * width]}
        for entries in [{"x": entry}, {"__metadata__": {"a": "b"}, "x": entry, "y": scalar}]:
            header = json.dumps(entries).encode()
            yield struct.pack("<Q", len(header)) + header + bytes(range(6 * width))


def case_files() -> Iterator[bytes]:
    for path in sorted([*ROOT.glob("tests/data/*.json"), *ROOT.glob("cases/**/*.json")]):
        document = json.loads(path.read_text(encoding="utf-8"))
        cases = document if isinstance(document, list) else document.get("cases", [document])
        for case in cases if path.parent.name == "data" else cases[::8]:
            yield json.dumps(case, separators=(",", ":")).encode()
    messy = '\ufeff// é\r\n[{"op": "Relu", /* */ "inputs": {"x": {"data": [NaN, -Infinity, 1., .5,]}},},]'
    for encoding in ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"]:
        yield messy.encode(encoding)


def main(target: str, folder: Path) -> None:
    seeds = list([*npy_files(), *safetensors_files()] if target == "tensor_reader" else case_files())
    for number, seed in enumerate(seeds):
        (folder / f"seed{number}").write_bytes(seed)
    words = {word for seed in seeds for word in re.findall(rb"""["'][\w.<>|*-]{1,20}["']""", seed)}
    entries = ['"' + "".join(f"\\x{byte:02x}" for byte in word) + '"\n' for word in sorted(words)]
    folder.with_suffix(".dict").write_text("".join(entries), encoding="ascii")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
