"""Draws definitions at random. Every value broadcasts to [R, C], so any two can meet."""

import random

SMOOTH = ["sigmoid", "tanh", "gelu", "silu", "sin", "cos", "erf", "neg", "softplus"]
ABRUPT = ["relu", "abs", "floor", "round", "sign"]
ROW = {"dim": [-1], "keepdim": True}
FILLS = [{"normal": [0, 1]}, {"uniform": [-1, 1]}, {"uniform": [0, 1]}, {"const": 0.3}, {"integers": [-2, 2]}]


class Graph:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.sizes = {"R": self.random.choice([1, 3, 8]), "C": self.random.choice([2, 7, 32, 67])}
        self.inputs, self.steps = {}, []
        self.values = [self.input("R", "C")]

    def input(self, *shape):
        name = f"in{len(self.inputs)}"
        self.inputs[name] = list(shape)
        return name

    def step(self, op, attrs=None, **operands):
        out = f"t{len(self.steps)}"
        self.steps.append({"op": op, "in": operands, "out": out, "attrs": attrs or {}})
        return out

    def other(self):
        kind = self.random.randrange(6)
        if kind == 0:
            return self.input(*self.random.choice([("R", "C"), ("C",), ("R", 1)]))
        return round(self.random.uniform(-2, 2), 2) if kind == 1 else self.random.choice(self.values)

    def positive(self, x):
        return self.step("add", a=self.step("mul", a=x, b=x), b=0.25)

    def pointwise(self, x):
        return self.step(self.random.choice(SMOOTH + ABRUPT), x=x)

    def of_positive(self, x):
        return self.step(
            self.random.choice(["sqrt", "rsqrt", "log", "reciprocal", "log1p"]), x=self.positive(x)
        )

    def binary(self, x):
        return self.step(self.random.choice(["add", "sub", "mul", "maximum", "minimum"]), a=x, b=self.other())

    def quotient(self, x):
        return self.step("div", a=self.other(), b=self.positive(x))

    def choice(self, x):
        condition = self.step(self.random.choice(["lt", "ge"]), a=x, b=self.other())
        return self.step("where", condition=condition, a=x, b=self.other())

    def reduced(self, x):
        row = self.step(self.random.choice(["sum", "mean", "amax", "amin", "logsumexp", "var"]), ROW, x=x)
        return self.step(self.random.choice(["sub", "mul"]), a=self.random.choice(self.values), b=row)

    def along_rows(self, x):
        op = self.random.choice(["softmax", "log_softmax", "cumsum", "sort"])
        return self.step(op, {"dim": -1}, x=x)

    def normalized(self, x):
        op = self.random.choice(["layer_norm", "rms_norm"])
        return self.step(op, {"normalized_shape": ["C"], "eps": 0.01}, x=x, weight=self.input("C"))

    def spelled_softmax(self, x):
        terms = self.step("exp", x=self.step("sub", a=x, b=self.step("amax", ROW, x=x)))
        return self.step("div", a=terms, b=self.step("sum", ROW, x=terms))

    def product(self, x):
        y = self.step("linear", x=x, weight=self.input("C", "C"))
        return self.step("mul", a=y, b="C ^ -0.5")

    def attended(self, x):
        k, v = self.random.choices(self.values, k=2)
        if self.random.random() < 0.5:
            return self.step("attention", {"is_causal": True}, q=x, k=k, v=v)
        scores = self.step("matmul", a=x, b=self.step("permute", {"dims": [1, 0]}, x=k))
        return self.step("matmul", a=self.step("softmax", x=self.step("div", a=scores, b="C")), b=v)

    def moved(self, x):
        left, right = (
            self.step("slice", {"dim": 1, "end": 1}, x=x),
            self.step("slice", {"dim": 1, "start": 1}, x=x),
        )
        return self.step("cat", {"dim": 1}, x=self.step("flip", {"dims": [0]}, x=right), x1=left)

    def looked_up(self, x):
        best = self.step("argmax", {"dim": -1, "keepdim": True}, x=x)
        return self.step("add", a=x, b=self.step("gather", x=self.random.choice(self.values), index=best))

    def converted(self, x):
        return self.step("cast", {"to": self.random.choice(["compute", {"dtype_of": "in0"}])}, x=x)

    def grow(self):
        usual = [self.pointwise, self.binary, self.product, self.converted]
        rare = [self.of_positive, self.quotient, self.choice, self.reduced, self.along_rows, self.normalized]
        rare += [self.spelled_softmax, self.attended, self.moved, self.looked_up]
        self.values.append(self.random.choice(2 * usual + rare)(self.values[-1]))


def random_definition(seed):
    """A definition, and a case of it."""
    graph = Graph(seed)
    for _ in range(graph.random.randint(2, 7)):
        graph.grow()
    name = f"graph{seed}"
    results = sorted({graph.values[-1], graph.random.choice(graph.values[1:])})
    fill = graph.random.choice(FILLS)
    inputs = {
        key: {"shape": [graph.sizes.get(size, size) for size in shape], "fill": fill}
        for key, shape in graph.inputs.items()
    }
    definition = {"name": name, "inputs": graph.inputs, "steps": graph.steps, "results": results}
    return definition, {"name": name, "op": name, "inputs": inputs, "matrix": {"dtype": "*"}}
