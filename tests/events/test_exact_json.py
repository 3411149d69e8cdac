import copy
import json
import pickle
from collections import UserDict
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.events.values import json_values
from tidegate.events.exact_json import clone, dumps, loads, loads_payload


@pytest.mark.parametrize(
    "spelling",
    ["9007199254740993", "1" * 30, "9" * 4300, "1.10", "1E+2", "1e999", "1e-999", "-0", "-0.0"],
    ids=lambda spelling: spelling[:20],
)
@pytest.mark.parametrize("around", ["%s", "[%s,1.50]", '{"a":%s}'])
def test_a_number_keeps_its_spelling(spelling, around):
    text = (around % spelling).encode()
    assert dumps(loads(text)) == text


def test_a_number_keeps_its_spelling_when_copied_pickled_or_printed():
    value = loads("[1.10]")
    copies = [copy.deepcopy(value), clone(value), pickle.loads(pickle.dumps(value, protocol=0))]
    assert dumps(copies) == b"[[1.10],[1.10],[1.10]]"
    assert f"{value[0]} {value[0]:.1f} {Decimal(str(value[0]))}" == "1.10 1.1 1.10"


@pytest.mark.parametrize(
    "data",
    [b"", b"NaN", b"-Infinity", b'"\xff"', b'"\\ud800"', '"\ud800"', b"1" * 4301, b"[-0, NaN]"],
    ids=lambda data: ascii(data[:12]),
)
def test_what_is_not_json_in_utf8_is_refused(data):
    with pytest.raises(ValueError):
        loads(data)


@pytest.mark.parametrize("levels", [129, 500, 1_000_000])
def test_deep_nesting_is_refused(levels):
    with pytest.raises(ValueError, match="more than 128 levels"):
        loads_payload("[" * levels + "]" * levels)


def test_a_payload_at_the_limit_can_be_read_back_once_wrapped():
    payload = loads_payload('{"a":' * 128 + "1" + "}" * 128)
    wrapped = [{"event": {"data": {"value": payload}}}]
    assert loads(dumps(wrapped)) == wrapped


def depth(value):
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(depth, value.values() if isinstance(value, dict) else value), default=0)


@given(json_values(st.text('[]{}"\\a')))
def test_the_limit_counts_levels_and_not_brackets_in_text(value):
    value = [value, "[[[["]
    text = json.dumps(value)
    assert loads(text, depth(value)) == value
    with pytest.raises(ValueError, match="nested"):
        loads(text, depth(value) - 1)


@given(st.binary() | st.text('[]{}",:-01.e\\u d8'))
def test_any_input_raises_only_value_errors_and_what_is_read_round_trips(data):
    value = None
    with suppress(ValueError):
        value = loads(data)
    assert dumps(loads(dumps(value))) == dumps(value)


class Score(float):
    pass


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (Decimal("0.1032"), b"0.1032"),
        (datetime(2026, 1, 2, 3, 4, tzinfo=UTC), b'"2026-01-02T03:04:00Z"'),
        (date(2026, 1, 2), b'"2026-01-02"'),
        ({1}, b"[1]"),
        (b"ab", b'"YWI="'),
        (float("nan"), b"null"),
        (Score(1.5), b"1.5"),
        (UserDict(a=(1, 2)), b'{"a":[1,2]}'),
    ],
)
def test_pythons_own_types_are_written(value, text):
    assert dumps(value) == text


def test_what_json_cannot_hold_is_refused():
    loop = []
    loop.append(loop)
    for value in (loop, object(), Decimal("NaN"), "\ud800", {(1, 2): 3}):
        with pytest.raises((TypeError, ValueError)):
            dumps(value)
