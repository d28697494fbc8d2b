"""What is made from the operator definitions: describe, the manual and the JSON Schema."""

import json
import re

import pytest
from jsonschema import Draft202012Validator

from driver import ROOT


@pytest.fixture
def schema(opjudge):
    return json.loads(opjudge("schema").stdout)


def examples_in_the_docs():
    return re.findall(r"```json\n(.*?)```", (ROOT / "docs/cases.md").read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize(("command", "name"), [("manual", "operators.md"), ("schema", "case.schema.json")])
def test_the_committed_file_is_current(opjudge, command, name):
    is_current = opjudge(command).stdout == (ROOT / "docs" / name).read_text(encoding="utf-8")
    assert is_current, f"docs/{name} is out of date: run scripts/generate"


def test_describe_gives_the_definition(opjudge):
    text = " ".join(opjudge("describe", "Grid_Sample").stdout.split())
    assert re.search(r"Inputs: x .* grid .* Results: y .* Attributes: mode .* Example: \{", text)
    assert "(zeros, border or reflection; default zeros)" in text


def test_describe_refuses_other_words(opjudge):
    misspelled = opjudge("describe", "conv2")
    assert misspelled.status == 2
    assert 'did you mean "conv2d"?' in misspelled.stderr
    assert [opjudge(*words).status for words in [["describe"], ["schema", "relu"]]] == [2, 2]


@pytest.mark.once
def test_every_example_is_a_valid_case(opjudge, schema, tmp_path):
    operators = schema["$defs"]["known_op"]["enum"]
    texts = [opjudge("describe", op, "--example").stdout for op in operators] + examples_in_the_docs()
    assert len(texts) > len(operators) > 40
    for number, text in enumerate(texts):
        Draft202012Validator(schema).validate(json.loads(text))
        (tmp_path / f"{number}.json").write_text(text, encoding="utf-8")
    assert opjudge("validate", tmp_path).stdout.startswith(f"valid: {len(texts)} cases")


@pytest.mark.once
def test_the_schema_takes_every_feature_and_a_sample_of_the_suite(schema):
    Draft202012Validator.check_schema(schema)
    cases = json.loads((ROOT / "tests/data/every_feature.json").read_text(encoding="utf-8"))["cases"]
    for path in ROOT.glob("cases/*.json"):
        document = json.loads(path.read_text(encoding="utf-8"))
        cases += (document if isinstance(document, list) else document.get("cases", []))[::8]
    errors = Draft202012Validator(schema).iter_errors({"version": 1, "cases": cases})
    assert [f"{error.json_path}: {error.message}" for error in errors] == []


@pytest.mark.parametrize(
    "change",
    [
        {"op": "gelus"},
        {"input": {}},
        {"attrs": {"approximate": "erf"}},
        {"attrs": {"dim": 0}},
        {"inputs": {"w": {"shape": [2]}}},
        {"inputs": {"x": {"shape": [2], "fills": {}}}},
        {"inputs": {"x": {"shape": [-2]}}},
        {"grads": ["w"]},
        {"matrix": {"approximate": ["erf"]}},
        {"matrix": {"dim": [0]}},
        {"matrix": {"x.layout": ["diagonal"]}},
        {"observed": {"log": {"indices": {"data": 1}}}},
    ],
    ids=str,
)
def test_the_schema_refuses_a_mistake(schema, change):
    case = {"op": "gelu", "inputs": {"x": {"shape": [2]}}}
    assert Draft202012Validator(schema).is_valid(case)
    assert not Draft202012Validator(schema).is_valid({"cases": [{**case, **change}]})
