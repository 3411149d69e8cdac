import pytest

from tidegate.errors import UsageError
from tidegate.project.model import Project

PROJECT = """\
name: shop
sinks: {lake: {path: lake/}}
pipes:
  orders:
    source: {type: http}
    to: [{sink: lake}]
    transform:
      - %s
"""
FILES = {"t.csv": "sku,name\n1,a\n1,b\n", "t.xlsx": "x"}


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("{}", "does nothing"),
        ("{map: {to: 1}, split: {path: $.a}}", "has split and map"),
        ("split: {path: '$.a[*]'}", "several values"),
        ("split: {path: $}", "the whole event"),
        ("split: {path: $.a, separator: '|'}", "matches empty text"),
        ("split: {path: $.a, separator: '('}", "not a regular expression"),
        ("map: {to: {a: ['$.x y']}}", "JSONPath"),
        ("map: {to: 'a {$.x'}", "close it"),
        ("mask: {path: $.a, with: hmac-sha256}", "needs a key"),
        ("mask: {path: $.a, with: sha256, key: {secret: K}}", "only hmac-sha256"),
        (r"mask: {path: $.a, with: {regex: a, replace: '\1'}}", "does not fit"),
        ("enrich: {key: $.a, from: {dynamodb: a b}, into: $.b}", "not a DynamoDB table"),
        ("enrich: {key: $.a, from: {file: t.xlsx}, into: $.b}", "not a .csv"),
        ("enrich: {key: $.a, from: {file: t.csv}, into: $.b}", "line 3 repeats"),
    ],
)
def test_a_bad_step_is_a_mistake_with_its_line_and_its_fix(project, step, message):
    with pytest.raises(UsageError, match=rf"tidegate.yaml:8: .*{message}") as raised:
        project(PROJECT % step, files=FILES)
    assert "; " in str(raised.value)


@pytest.mark.parametrize(
    "step",
    [
        "map: {to: null}",
        "mask: {path: $.a, with: {regex: a, replace: ''}}",
        "enrich: {key: $.a, from: {dynamodb: items}, into: $.b}",
    ],
)
def test_a_step_survives_being_stored(project, step):
    loaded = project(PROJECT % step).rt.project
    assert Project.model_validate(loaded.stored()) == loaded
