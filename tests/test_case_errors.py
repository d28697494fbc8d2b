"""Bad input gets exit status 2 and one message with the file, the place and the cause."""

import io
import json
import re
import resource

import numpy as np
import pytest

X = {"shape": [2, 3]}
ONES = {"shape": [2, 3], "fill": {"const": 1}}
STEP = {"op": "relu", "in": {"x": "a"}, "out": "r"}


def relu(x=X, **more):
    return {"op": "relu", "inputs": {"x": x}, **more}


def filled(fill, **more):
    return relu({**X, "fill": fill, **more})


def softmax(**more):
    return {**relu(), "op": "softmax", **more}


def embedding(index, **more):
    return {"op": "embedding", "inputs": {"index": index, "weight": {"shape": [4, 2]}}, **more}


def observed(results, x=ONES, **more):
    return relu(x, observed={"log": results}, **more)


def program(*steps, **more):
    return {"inputs": {"a": X}, "steps": list(steps), **more}


# The document, the text at which the message must point, and the message.
MISTAKES = [
    (3, "3", "is 3, expected a list of cases"),
    ([3], "3", "expected a case"),
    ({}, "{", 'the key "cases" is missing'),
    ({"version": 2, "cases": []}, '"version"', '"version" is 2, expected 1'),
    ({"version": 1, "case": []}, '"case"', 'unknown key "case"; did you mean "cases"?'),
    ({"name": "n"}, "{", 'case "n": the key "op" is missing'),
    ([relu(name="n"), {"name": "n", **relu()}], '{"name"', "case.json:1:2 has this name too"),
    (relu(name=""), '"name"', "has 0 bytes, expected 1 to 1024"),
    (relu(name="a\x1b[2J", note=1), '"note"', 'case "a\\u001b[2J": "note" is 1, expected a string'),
    (relu(Matrix={}), '"Matrix"', 'did you mean "matrix"?'),
    (relu(op="softmx"), '"op"', 'unknown operator "softmx"; did you mean "softmax"?'),
    (relu(seed=-1), '"seed"', "expected an integer from 0"),
    (relu(tags="large"), '"tags"', "expected a list"),
    (relu(dtype="f8"), '"dtype"', 'unknown dtype "f8"'),
    (relu(dtype="float"), '"dtype"', "32 bits in PyTorch and 64 in NumPy; write f32 or f64"),
    (relu(dtype="i32"), '"dtype"', "other dtypes go on a tensor"),
    (relu(backward="y"), '"backward"', 'goes with "steps"'),
    # Attributes
    (softmax(attrs={"dims": 0}), '"dims"', 'unknown softmax attribute "dims"; did you mean "dim"?'),
    (relu(attrs={"dim": 0}), '"dim"', "there are none"),
    (softmax(attrs={"dim": 0.5}), '"dim"', '"dim" is 0.5, expected an integer'),
    (softmax(attrs={"dim": [0]}), '"dim"', "is a list of 1, expected an integer"),
    (softmax(attrs={"dim": 2}), '"dim"', "dim is 2, expected -2 to 1"),
    (relu(op="gelu", attrs={"approximate": "tan"}), '"approximate"', 'did you mean "tanh"?'),
    (relu(op="sum", attrs={"keepdim": "yes"}), '"keepdim"', "expected true or false"),
    (relu(op="sum", attrs={"dim": [0] * 17}), '"dim"', "17 values, expected at most 16"),
    (relu(op="cast"), "{", "the attribute to is missing"),
    # Tensors
    ({"op": "relu"}, "{", "the input x is missing"),
    ({"op": "relu", "inputs": {"X": X}}, '"X"', 'unknown input "X"; did you mean "x"?'),
    (relu([1, 2]), '"x"', "expected a tensor"),
    (relu({}), '"x"', 'needs "shape", "data" or "file"'),
    (relu({"shape": 3}), '"shape"', "expected a list"),
    (relu({"shape": [2.5]}), "2.5", "expected an integer from 0"),
    (relu({"shape": [-1]}), "-1", "expected an integer from 0"),
    (relu({"shape": ["N"]}), '"N"', 'the size "N" has no values'),
    (relu({"shape": [1] * 9}), '"shape"', "9 axes, expected at most 8"),
    (relu({"shape": [2**32, 2**32]}), '"x"', "expected at most 2^40 elements"),
    (relu({**X, "dtype": "i32"}), '"x"', "x is i32, expected a floating dtype"),
    (relu({**X, "resolution": 1}), '"resolution"', "unknown key"),
    (relu({"data": [[1, 2], [3]]}), "[3]", "ragged: here is a list of 1, expected a list of 2"),
    (relu({"data": [[1], 7]}), "7", "ragged: here is 7"),
    (relu({"data": [1, [7]]}), "[7]", "ragged: here is a list"),
    (relu({"data": [1, None]}), "null", "is null, expected a number"),
    (relu({"data": ["1,5"]}), '"1,5"', "expected a number without quotes"),
    (relu({"data": [2**53 + 1]}), "9007", "a double cannot hold the integer 9007199254740993"),
    (relu({"data": [[[[[[[[[7]]]]]]]]]}), "[7]", "more than 8 axes"),
    (relu({**X, "data": [1, 2]}), '"x"', "x has 2 values, expected 6 for shape [2, 3]"),
    (relu({**X, "data": [[1, 2]] * 3}), '"x"', 'have shape [3, 2], but its "shape" is [2, 3]'),
    (relu({"data": [1], "file": "x.npy"}), '"file"', 'both "data" and "file"'),
    (relu({"data": [1], "set": []}), '"set"', 'both "data" and "set"'),
    (relu({"file": "x.npy"}), '"file"', "x.npy: cannot open it: No such file"),
    (relu({"file": "."}), '"file"', "not a regular file"),
    (relu({**X, "layout": "channels_last"}), '"x"', "needs rank 4 or 5"),
    (relu({**X, "layout": "strided", "strides": [3, 1]}), '"strides"', 'both "layout" and "strides"'),
    (relu({**X, "strides": [1]}), '"x"', "1 strides, expected 2"),
    (relu({**X, "strides": [3, -1]}), "-1", "expected an integer from 0"),
    (relu({**X, "strides": [2**40, 2**40]}), '"x"', "expected at most 2^40"),
    (relu({"data": [1, 2], "strides": [0]}), '"x"', "different values of x at one address"),
    # Fills
    (filled("normal"), '"fill"', "expected an object"),
    (filled({"uniforms": [0, 1]}), '"uniforms"', 'did you mean "uniform"?'),
    (filled({"const": 1, "ramp": [0, 1]}), '"ramp"', 'both "const" and "ramp"'),
    (filled({"uniform": [1, 0]}), '"uniform"', "goes from 1 down to 0"),
    (filled({"uniform": [0, "inf"]}), '"inf"', "expected a finite number"),
    (filled({"normal": [0]}), '"normal"', "expected [mean, standard deviation]"),
    (filled({"normal": [0, -1]}), "-1", "a standard deviation from 0"),
    (filled({"integers": [0, 1.5]}), "1.5", "expected an integer"),
    (filled({"const": 1, "scale": 2}), '"scale"', 'goes with "integers" only'),
    (filled({"integers": [0, 1], "scale": 0}), '"scale"', "other than 0"),
    (filled({"choice": []}), '"choice"', "is an empty list"),
    (filled({"set": [7, 1]}), "7", "expected [position, value]"),
    (filled({"set": [[6, 1]]}), '"x"', "names position 6, but x has 6 elements"),
    # Indices, and calls that are to be rejected
    (embedding({"data": [0, 4]}), '"index"', "element 1 of index is 4, expected 0 to 3"),
    (embedding({"data": [0.5]}), '"index"', "index is i64, which cannot hold the value 0.5"),
    (embedding({**X, "fill": {"uniform": [0, 1]}}), '"index"', 'so its fill is "integers"'),
    (embedding({**X, "fill": {"integers": [0, 4]}}), '"index"', "can give 4, expected 0 to 3"),
    (embedding({**X, "fill": {"ramp": [0, 1]}}), '"index"', "element 4 of index is 4"),
    (embedding({**X, "set": [[-1, -1]]}), '"index"', "element 5 of index is -1"),
    (embedding({**X, "fill": {"choice": [0, 9]}}, expect="reject"), '"index"', "valid for some seeds"),
    (relu(expect="reject"), "{", '"expect" is "reject", but the call is valid'),
    (softmax(expect="reject", matrix={"dim": [5, 0]}), "{", '[dim=0]: "expect" is "reject", but'),
    (relu(expect="fail"), '"expect"', 'expected "reject"'),
    (relu(expect="reject", grads=["x"]), '"grads"', "has no backward pass"),
    # Gradients
    (relu(grads="x"), '"grads"', "expected a list of inputs"),
    (relu(grads=["w"]), '"w"', 'unknown input "w"'),
    (relu(grads=["x", "X"]), '"X"', 'names "x" twice'),
    (embedding(X, grads=["index"]), '"grads"', "index, which has no gradient"),
    (
        {"op": "linear", "inputs": {"x": X, "weight": X}, "grads": ["bias"]},
        '"grads"',
        "bias, which is absent",
    ),
    (relu(inputs={"x": X, "grad.y": {"shape": [6]}}), '"grad.y"', "grad.y has shape [6], expected [2, 3]"),
    (relu(inputs={"x": X, "grad.y": {"dtype": "f16"}}), '"grad.y"', "grad.y is f16, expected f32"),
    (relu(inputs={"x": X, "grad.y": X}, grads=[]), '"grad.y"', '"grads" is empty'),
    (relu(op="argmax", inputs={"x": X, "grad.y": {}}), '"grad.y"', "no input gets a gradient"),
    # The matrix
    (softmax(matrix={"dims": [0]}), '"dims"', 'unknown matrix key "dims"; did you mean "dim"?'),
    (relu(matrix={"n": [1]}), '"n"', "a capitalised size"),
    (relu(matrix={"N": [1]}), '"N"', "used in no shape and no attribute"),
    (relu({"shape": ["N"]}, matrix={"N": [1, -4]}), "-4", "expected an integer from 0"),
    (softmax(matrix={"dim": 0}), '"dim"', 'expected a list of values, or "*"'),
    (softmax(matrix={"dim": []}), '"dim"', "is an empty list"),
    (softmax(matrix={"dim": "*"}), '"dim"', 'list the values of "dim"'),
    (relu(matrix={"dtype": ["f16", "half"]}), '"half"', "lists f16 twice"),
    (relu(matrix={"x.shape": [[1]]}), '"x.shape"', "the case also fixes it"),
    (relu({"data": 1}, matrix={"x.fill": [None]}), '"x.fill"', "the case also fixes it"),
    (softmax(matrix={"dim": [7, 8]}), "7", "none of the 2 combinations is valid"),
    # Observed results
    (observed({"y": ONES}, x=X), '"x"', "observed results need the values of x"),
    (observed({"grad.x": ONES}), "{", "need the values of grad.y"),
    (observed({"y": X}), '"y"', "need the values of y"),
    (observed({}), '"log"', "has no results"),
    (observed({"out": ONES}), '"out"', 'unknown key "out"'),
    (relu(ONES, observed={"y": {"data": 1}}), '"y"', "expected results by name under a label"),
    (observed({"y": {"data": [1]}}), '"y"', 'observed "log": y has shape [1], expected [2, 3]'),
    (observed({"y": {**ONES, "resolution": -1}}), '"resolution"', "from 0 up"),
    (observed({"y": ONES, "arithmetic": ["tf16"]}), '"tf16"', 'did you mean "tf32"?'),
    (observed({"y": ONES}, expect="reject"), '"observed"', "has no results to observe"),
    # Programs
    (program(), '"steps"', "expected a list of steps"),
    (program(STEP, expect="reject"), '"expect"', "belongs to a case of one operator"),
    (program({"op": "relu", "in": {"x": "a"}}), '{"op"', 'the key "out" is missing'),
    (program({**STEP, "out": "a"}), '"out"', "already names an input"),
    (program({**STEP, "out": "r.s"}), '"out"', "without a dot"),
    (program({**STEP, "in": {"x": "r"}}), '"x"', 'unknown input or earlier result "r"'),
    (program({**STEP, "in": {"input": "a"}}), '"input"', 'unknown key "input"; expected "x"'),
    (program({**STEP, "op": "softmax", "attrs": {"dim": 5}}), '{"op"', 'step "r" (softmax): dim is 5'),
    (program(STEP, inputs={"a": X, "b": X}), '"b"', 'no step uses the input "b"'),
    (program(STEP, inputs={"a": X, "grad.r": X}), '"grad.r"', "has no backward pass"),
    (program(STEP, grads=["a"]), '"grads"', 'no "backward" to start from'),
    (program(STEP, backward="a"), '"backward"', 'expected the "out" of a step'),
    (program({**STEP, "op": "argmax"}, backward="r"), "{", "no input gets a gradient from grad.r"),
    (program(*[STEP] * 1001), '"steps"', "1001 steps and 1 inputs, expected at most 1000"),
]


def refusal(opjudge, *words, **options):
    outcome = opjudge(*words, **options)
    assert (outcome.status, outcome.stdout, outcome.stderr.count("\n")) == (2, "", 1), outcome
    return outcome.stderr


@pytest.mark.parametrize(("document", "culprit", "message"), MISTAKES, ids=[row[2] for row in MISTAKES])
def test_a_mistake_is_named_at_its_place(opjudge, tmp_path, document, culprit, message):
    text = json.dumps(document)
    (tmp_path / "case.json").write_text("// one line down\n" * (len(text) % 2) + text)
    error = refusal(opjudge, "validate", "case.json")
    assert message.replace(":1:", f":{1 + len(text) % 2}:") in error
    assert error.startswith(f"opjudge: case.json:{1 + len(text) % 2}:{text.index(culprit) + 1}: ")


def test_run_refuses_a_mistake_in_a_case_that_it_would_leave_out(opjudge, write_case):
    path = write_case([relu(name="good"), softmax(attrs={"dim": 5}, tags=["large"])])
    assert "dim is 5" in refusal(opjudge, "run", path, "--filter", "good*")


def test_a_name_cannot_take_the_id_of_a_combination(opjudge, write_case):
    path = write_case([softmax(name="s", matrix={"dim": [0, 1]}), relu(name="s[dim=1]")])
    assert 'gives the id "s[dim=1]" too' in refusal(opjudge, "validate", path)


def test_missing_and_empty_paths(opjudge, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "none.json").write_text("[]")
    assert "absent.json: cannot open it" in refusal(opjudge, "validate", "absent.json")
    assert "empty: this folder has no case files" in refusal(opjudge, "validate", "empty")
    assert "hold no case" in refusal(opjudge, "validate", "none.json")
    assert "expected case files" in refusal(opjudge, "validate")


def saved(array, save=np.save):
    file = io.BytesIO()
    save(file, array)
    return file.getvalue()


GOOD = saved(np.ones((2, 3), "f4"))
BAD_ARRAYS = {
    "it is empty": b"",
    "not a .npy file": b"1,2,3\n4,5,6\n",
    "version 4.0": GOOD[:6] + b"\4" + GOOD[7:],
    "ends within its header": GOOD[:40],
    "20 bytes of data, expected 24 for shape [2, 3]": GOOD[:-4],
    "bytes of data, expected 24": GOOD + GOOD,
    "the header is damaged": GOOD.replace(b"shape", b"sizes"),
    "more than 2^40 elements": GOOD.replace(b"(2, 3), }" + b" " * 20, b"(2, " + b"9" * 21 + b"), }"),
    'its type is "<c8"': saved(np.ones(2, "c8")),
    'its type is "|O"': saved(np.array([None])),
    "it holds records": saved(np.zeros(2, "f4,f4")),
    "more than 8 axes": saved(np.ones((1,) * 9)),
    "beyond i64": saved(np.array([2**63], "u8")),
}


@pytest.mark.parametrize("message", BAD_ARRAYS)
def test_a_bad_array_is_named(opjudge, write_case, tmp_path, message):
    (tmp_path / "x.npy").write_bytes(BAD_ARRAYS[message])
    error = refusal(opjudge, "validate", write_case(relu({"file": "x.npy"}), "case.json").name)
    assert error.startswith('opjudge: case.json:1:33: case "case.json#1": x.npy: ')
    assert message in error


def within(mebibytes):
    """A refusal must come before any large allocation. The sanitizers cannot run under this limit."""
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_AS, (mebibytes << 20,) * 2)}


@pytest.mark.once
def test_the_size_of_a_file_is_limited(opjudge, tmp_path):
    with (tmp_path / "big.json").open("wb") as file:
        file.truncate((64 << 20) + 1)
    assert re.search(r"larger than 64 MiB; .* \.npy", refusal(opjudge, "validate", "big.json", **within(48)))


@pytest.mark.once
def test_inline_values_are_limited(opjudge, tmp_path):
    def write(count):
        (tmp_path / "case.json").write_text(json.dumps(relu({"data": []})).replace("[]", f"[{'0,' * count}]"))

    write(5_000_001)
    error = refusal(opjudge, "validate", "case.json", **within(160))
    assert re.search(r"more than 5000000 inline values; .* \.npy", error)
    write(5_000_000)
    assert opjudge("validate", "case.json").status == 0


def test_nesting_is_limited(opjudge, tmp_path):
    (tmp_path / "deep.json").write_text("[" * 100_000)
    assert "deep.json:1:65: lists and objects are nested more than 64" in refusal(
        opjudge, "validate", "deep.json"
    )


def test_combinations_are_limited(opjudge, write_case):
    def sized(name, *counts):
        matrix = {f"N{axis}": list(range(count)) for axis, count in enumerate(counts)}
        return relu({"shape": list(matrix)}, name=name, matrix=matrix)

    assert "more than 1000000 combinations" in refusal(opjudge, "run", write_case(sized("a", *[1000] * 8)))
    two = write_case([sized("a", 1000, 1000), sized("b", 1)])
    assert "1000001 combinations, and a run may have at most 1000000" in refusal(opjudge, "run", two)


@pytest.mark.once
def test_the_memory_of_a_check_is_limited(opjudge, write_case):
    huge = write_case(relu({"shape": [2**20, 2**20]}))
    assert re.search(r"needs about [\d.]+ TiB of memory", refusal(opjudge, "run", huge, **within(48)))
    spread = write_case(relu({"shape": [2], "strides": [2**22]}))
    assert "the budget is 1.0 MiB; raise it with --memory" in refusal(
        opjudge, "run", spread, "--memory", "1M"
    )


def test_forbidden_combinations_are_counted_and_explained(opjudge, write_case):
    path = write_case(softmax(name="s", matrix={"dim": [0, 1, 2]}))
    lines = opjudge("validate", "--forbidden", path).stdout.splitlines()
    assert lines[0].endswith('case "s" [dim=2]: dim is 2, expected -2 to 1 (x has rank 2)')
    assert lines[1:] == ["valid: 1 case, 2 combinations, and 1 left out as forbidden"]
