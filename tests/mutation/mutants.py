"""Where one operator or constant of a C source can be changed, and to what."""

import random
import re
from dataclasses import dataclass

# clang-format puts a space on both sides of a binary operator, and of nothing else that looks like one.
OPERATORS = {
    "+": ["-"],
    "-": ["+"],
    "*": ["+", "/"],
    "/": ["*"],
    "%": ["/"],
    "+=": ["-=", "="],
    "-=": ["+="],
    "*=": ["+=", "/="],
    "/=": ["*="],
    "<": ["<=", ">"],
    "<=": ["<", ">"],
    ">": [">=", "<"],
    ">=": [">", "<"],
    "==": ["!="],
    "!=": ["=="],
    "&&": ["||"],
    "||": ["&&"],
    "&": ["|"],
    "|": ["&"],
    "<<": [">>"],
    ">>": ["<<"],
}
TOKENS = re.compile(
    r"""(?P<skipped>/\*.*?\*/ | "(?:\\.|[^"\\])*" | ^\#(?!define)[^\n]*)
      | (?<=\ )(?P<operator>[-+*/%<>=!&|]+)(?=\s)
      | (?<![\w.])(?P<number>\d(?:[eEpP][-+]|[\w.])*)
      | \b(?P<truth>true|false)\b""",
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
INTEGER = re.compile(r"(0x[0-9a-fA-F]+|\d+)([uUlL]*)")


@dataclass(frozen=True)
class Mutant:
    file: str
    line: int
    offset: int
    old: str
    new: str

    def applied_to(self, text):
        return text[: self.offset] + self.new + text[self.offset + len(self.old) :]

    def marked_line(self, text):
        before = text[: self.offset].rpartition("\n")[2]
        after = text[self.offset + len(self.old) :].partition("\n")[0]
        return f"{before}[[{self.old} => {self.new}]]{after}".strip()


def replacements(kind, token):
    if kind == "operator":
        return OPERATORS.get(token, [])
    if kind == "truth":
        return ["false" if token == "true" else "true"]
    if kind != "number":
        return []
    if integer := INTEGER.fullmatch(token):
        value = int(integer[1], 0)
        return [f"{other}{integer[2]}" for other in [value + 1, value - 1] if other >= 0]
    return [f"({token} * 1.01F)"]


def shuffled_mutants(texts, seed):
    """One mutant for every place in the files, so that each place is as likely to be tried."""
    generator = random.Random(seed)
    mutants = []
    for file, text in sorted(texts.items()):
        for token in TOKENS.finditer(text):
            if choices := replacements(token.lastgroup, token[0]):
                line = text.count("\n", 0, token.start()) + 1
                mutants.append(Mutant(file, line, token.start(), token[0], generator.choice(choices)))
    generator.shuffle(mutants)
    return mutants
