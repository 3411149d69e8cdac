import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.flows import KAFKA, kafka_event
from tidegate.connectors.registry import records_of
from tidegate.intake.pipeline import Stages, file_outcome
from tidegate.intake.shortcut import plan_shortcut
from tidegate.journal.prepared import PreparedBatch, total

PROJECT = f"""
name: shop
pipes:
  p:
    source: {KAFKA}
    filter: {{data: {{value: {{a: {{b: [{{exists: false}}, 1.5, x]}}}}}}}}
    to:
      - {{sink: whole}}
      - {{sink: data, when: {{type: [tidegate.kafka], data.value.c: [{{numeric: [">", 0]}}]}}}}
      - {{sink: none, when: {{data.value.c: ["a b"]}}}}
      - {{function: "json:dumps", when: {{data: {{value: {{c: [x]}}}}}}}}
sinks:
  none: {{path: none/, content: $.data.headers.absent}}
  whole: {{path: "whole/{{yyyy}}{{MM}}{{dd}}/{{$.data.value.c}}/"}}
  data: {{path: data/, content: $.data.value, time: $.data.value.c, time_unit: s}}
"""

values = st.recursive(
    st.sampled_from([None, True, 1, 1.5, 10**30, "x", "a b", "数\n", '\\" [', "\\"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["a", "b", "a.b", "c"]), inner)
    ),
    max_leaves=6,
)
payloads = st.builds(
    lambda value, indent: json.dumps(value, indent=indent, ensure_ascii=False).encode(),
    values | st.fixed_dictionaries({"c": values}, optional={"a": values, "a.b": values}),
    st.sampled_from([None, 2]),
) | st.sampled_from(
    [b'{"c":1,"d":"\xff"}', b'{"c":1,"d":01}', b'{"c":1,"d":' + b"[" * 200 + b"]" * 200 + b"}"]
)


def filed(prepared):
    lines = {sink_version: places for sink_version, places in prepared.lines.items() if places}
    return total(prepared.counts), lines, prepared.items, prepared.failures


def by_full_stages(stages, records, epoch):
    full = PreparedBatch(5)
    for record in records:
        file_outcome(full, stages.run(record, epoch, 5), record, epoch, 5)
    return filed(full)


@pytest.mark.parametrize("more", ["", "subject: [t], "])
def test_the_shortcut_gives_what_the_full_stages_give(project, more):
    rt = project(PROJECT.replace("filter: {", f"filter: {{{more}")).rt
    assert plan_shortcut(rt.project, rt.project.pipe("p"), "value").names == {"a", "a.b", "c"}
    stages = Stages(rt, "p")

    @given(st.lists(payloads, min_size=1, max_size=3))
    def agree(bodies):
        records = records_of(rt, "p", kafka_event(bodies))
        [quick], _ = stages.prepare(records, 0, 5)
        assert filed(quick) == by_full_stages(stages, records, 0)

    agree()


ROUTED = f"""
name: shop
pipes:
  p:
    source: {KAFKA}
    filter: {{data: {{value: {{c: [{{anything-but: 0}}]}}}}}}
    to:
      - {{sink: chosen, when: {{data: {{offset: [1, 2]}}}}}}
      - {{sink: rest, when: otherwise}}
sinks:
  chosen: {{path: "chosen/{{$.id}}/{{$.data.value.tags[-1]}}/", content: $.data}}
  rest: {{path: "rest/{{yyyy}}/{{$.data.partition}}/", time: $.time}}
"""


class WithoutFullStages(Stages):
    def run(self, *arguments):
        raise AssertionError("the shortcut was not taken")


@pytest.mark.parametrize("epoch", [0, 2])
@pytest.mark.parametrize("held_as", [lambda records: records, list], ids=["columns", "records"])
def test_plain_payloads_take_the_shortcut_however_they_are_held(project, held_as, epoch):
    rt = project(ROUTED).rt
    bodies = [{"c": n % 3, "tags": ["a", f"t {n}"], "big": 10**30} for n in range(6)]
    records = held_as(records_of(rt, "p", kafka_event(bodies)))
    [quick], _ = WithoutFullStages(rt, "p").prepare(records, epoch, 5)
    assert filed(quick) == by_full_stages(Stages(rt, "p"), records, epoch)
    assert [sum(map(len, places.values())) for places in quick.lines.values()] == [2, 2]


def test_an_index_never_reads_a_letter_of_a_string(project):
    rt = project(ROUTED).rt
    records = records_of(rt, "p", kafka_event([{"c": 1, "tags": "ab"}], offset=1))
    [prepared], _ = Stages(rt, "p").prepare(records, 0, 5)
    assert [failure.kind for failure in prepared.failures] == ["invalid"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("content: $.data.value,", "content: $.data.value.a,"),
        ("content: $.data.value,", "columns: {a: integer},"),
        ("{data: {value: {c: [x]}}}", "{data: {value: [{exists: true}]}}"),
    ],
)
def test_a_pipe_that_needs_the_whole_payload_has_no_shortcut(project, old, new):
    assert old in PROJECT
    found = project(PROJECT.replace(old, new)).rt.project
    assert plan_shortcut(found, found.pipe("p"), "value") is None
