"""Other people's cases: EventBridge patterns, and the JSONPath compliance suite."""

import json

from tests.support.outside import shared
from tidegate.events import exact_json
from tidegate.events.errors import PathError, PatternError
from tidegate.events.paths import compile_path
from tidegate.events.patterns import compile_pattern

# Rows of Ruler's that real AWS answers otherwise. AWS would win; the data holds none today.
RULER_DIFFERS_FROM_AWS = []


def verdict(row):
    try:
        pattern = exact_json.loads(row["pattern_text"]) if "pattern_text" in row else row["pattern"]
    except ValueError:
        return "invalid"
    event = exact_json.loads(row["event_text"]) if "event_text" in row else row["event"]
    try:
        return compile_pattern(pattern)(event)
    except PatternError:
        return "invalid"


def test_every_pattern_case_gets_its_answer():
    rows = list(map(exact_json.loads, shared("data/patterns.jsonl").read_bytes().splitlines()))
    assert len(rows) > 700
    assert [row["name"] for row in rows if verdict(row) != row["expect"]] == RULER_DIFFERS_FROM_AWS


def passes(case):
    try:
        path = compile_path(case["selector"])
    except PathError:
        return case.get("invalid_selector", False)
    if case.get("invalid_selector"):
        return False
    # As text, since Python takes true for 1.
    allowed = map(json.dumps, case.get("results") or [case["result"]])
    return json.dumps(path.find(case["document"])) in allowed


def test_all_703_cases_of_the_jsonpath_compliance_suite_pass():
    cases = exact_json.loads(shared("data/jsonpath-cts.json").read_bytes())["tests"]
    assert [case["name"] for case in cases if not passes(case)] == []
    assert len(cases) == 703
