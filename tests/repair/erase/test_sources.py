"""Erasing from the archive, the failures and the journal, so that nothing brings a row back."""

import json

from tests.repair.erase.scenes import (
    ANN,
    HOURLY,
    IS_ANN,
    counts,
    ended,
    erase,
    people,
    selected,
    text,
    traces,
)
from tests.support.bench import at
from tests.support.faults import Crash, once, raising
from tests.support.flows import KAFKA, rows, send_kafka, stats, target_counts
from tidegate.journal.archive import parts, records
from tidegate.operations import rewrites

LINES = KAFKA.replace("}", ", unwrap: lines}")
BY_TIME = f"{HOURLY}, time: $.data.value.at"
AT = "2026-01-01T00:00:00Z"


def lines(*values):
    return "\n".join(map(json.dumps, values)).encode()


def replay(bench):
    found = ended(bench, rewrites.start_replay(bench.rt, "s", at(AT), at(AT)))
    assert found["status"] == "succeeded", found["error"]
    return found["result"]


def archived(bench):
    """Each item's record id, row at intake and outcome."""
    found = []
    for part in parts.parts(bench.rt, "p"):
        packed = parts.read_records(bench.rt, part.value)
        for history, each in zip(parts.read_histories(bench.rt, part.value), packed, strict=True):
            ids = [record.id.rpartition("/")[2] for record in records.unpack(each)]
            items = zip(history.each_parent, history.each_row, history.items, strict=True)
            found += [(ids[parent], row, outcome.kind) for parent, row, outcome in items]
    return found


def test_an_item_goes_whatever_became_of_it_and_its_neighbours_stay(project):
    stages = (
        "archive: 1d, dedupe: {key: $.data.value.n}, filter: {data: {value: {n: [0, 1, 2, 3, 4]}}}"
    )
    bench = project(text(BY_TIME, stages, source=LINES))
    ann, other = {"email": ANN, "at": AT}, {"email": "b", "at": AT}
    first = lines(other | {"n": 0}, ann | {"n": 1}, other | {"n": 2}, other | {"n": 0})
    repeated, filtered, unkeyed = lines(ann | {"n": 1}), lines(ann | {"n": 9}), lines(ann)
    invalid = lines({"n": 3, "email": ANN, "at": ANN}, {"n": 4, "email": "c", "at": "never"})
    send_kafka(bench, [first, repeated, filtered, unkeyed, invalid])
    bench.advance("2m")
    before = stats(bench)

    result = erase(bench)

    assert (counts(result), result["remaining"], traces(bench)) == ((1, 2, 5, 2), [], [])
    assert [(name[-3:], row, kind) for name, row, kind in archived(bench)] == [
        ("0#0", 0, "accepted"),
        ("0#2", 2, "accepted"),
        ("0#3", 3, "duplicate"),
        ("4#1", 8, "accepted"),
    ]
    assert [each["event"]["data"]["value"]["n"] for each in rows(bench, "invalidRuleData/")] == [4]
    assert stats(bench) == before
    bench.redeploy(text(HOURLY, stages, source=LINES))
    bench.cli("redrive", "p")
    bench.advance("2m")
    assert [row["n"] for row in selected(bench)] == [0, 2, 4]
    bench.redeploy(text(HOURLY, "archive: 1d", source=LINES))
    assert (replay(bench)["after"], traces(bench)) == (3, [])


def test_a_record_that_cannot_be_read_is_named_and_goes_once_the_pipe_is_mended(project):
    bench = project(text(HOURLY, "archive: 1d", source=KAFKA.replace("}", ", decode: json}")))
    send_kafka(bench, [*people("a"), lines(*people("b", ANN, "c", start=1))])
    bench.advance("2m")

    left = erase(bench)["remaining"]

    assert [(each["kind"], each["until"], each["command"]) for each in left] == [
        ("unreadable records", until, "tidegate erase s --where CONDITION")
        for until in ("2026-01-02T00:00:00Z", "2026-01-15T00:00:00Z")
    ]
    bench.redeploy(text(HOURLY, "archive: 1d", source=LINES))
    result = erase(bench)
    assert (counts(result), result["remaining"], traces(bench)) == ((0, 0, 1, 1), [], [])
    assert stats(bench)["quarantined"] == len(bench.cli("failures", "p", "--json").json) == 2
    bench.advance("1h")
    assert replay(bench)["after"] == 3
    bench.cli("redrive", "p")
    bench.advance("2m")
    assert [row["n"] for row in selected(bench)] == [0, 1, 3]
    assert (stats(bench)["quarantined"], stats(bench)["received"]) == (0, 3)


def test_a_record_that_does_not_fit_the_columns_is_judged_in_its_own_types(project):
    bench = project(text(f"{HOURLY}, format: parquet, columns: {{n: bigint}}"))
    values = [*people("a"), {"n": "N/A", "email": ANN}, {"n": "?", "email": "b", "phone": "555 01"}]
    send_kafka(bench, values)
    bench.advance("2m")

    result = erase(bench, f"{IS_ANN} or n > 100")

    assert (counts(result), traces(bench)) == ((0, 1, 0, 1), [])
    assert [each["place"].partition(": 1 ")[0] for each in result["remaining"]] == [
        "invalidRuleData/s/",
        "the failures of pipe p",
    ]
    # No published row has this column.
    assert (counts(erase(bench, "phone = '555 01'")), traces(bench, "555 01")) == ((0, 1, 0, 1), [])


def test_another_sink_keeps_its_records_and_the_entries_that_it_awaits_lose_ours(project):
    other = "ids: {path: ids, content: $.data.value.n, roll: {window: 1h}}"
    bench = project(text(HOURLY, "archive: 1d", to="{sink: ids}", sinks=other))
    send_kafka(bench, people(ANN, "b"))
    send_kafka(bench, [each | {"pad": "x" * 9000} for each in people(ANN, start=2)], offset=2)

    result = erase(bench)

    assert traces(bench) == []
    assert [(each["kind"], each["command"]) for each in result["remaining"]] == [
        ("other sinks", "tidegate erase ids --where CONDITION")
    ]
    bench.advance("62m")
    assert rows(bench, "ids/") == [0, 1, 2]
    assert target_counts(bench, 1) == {"routed": 3, "delivered": 3}


def test_a_dead_letter_goes_unless_its_event_is_not_for_this_sink(project):
    project_text = text(HOURLY, "retry: backoff", to='{function: "jobs:fail"}').replace(
        "{sink: s}", "{sink: s, when: {data: {value: {n: [0, 1]}}}}"
    )
    bench = project(project_text, files={"jobs.py": "def fail(*_): raise ValueError"})
    send_kafka(bench, people("a", "b", "a"))
    bench.advance("3m")
    assert counts(erase(bench, "email = 'a'")) == (1, 1, 0, 1)
    assert len(bench.cli("failures", "p", "--json").json) == 2


def test_a_blob_that_a_crash_left_is_named_while_it_is_young_and_removed_later(project):
    bench = project(text())
    send_kafka(bench, people("a"))
    dying = once(bench.rt, "objects.put", after=raising(Crash))
    try:
        send_kafka(bench, [{"email": ANN, "pad": "x" * 9000}], offset=1, rt=dying)
    except Crash:
        [left] = erase(bench)["remaining"]
    assert "an erase from 2026-01-02T00:00:00Z on removes them" in left["place"]
    assert [each.split("/")[2:4] for each in traces(bench)] == [[".tmp", "pipes"]]
    bench.clock.move_to(bench.clock.now_ms() + 25 * 3600_000)
    assert (erase(bench)["remaining"], traces(bench)) == ([], [])


def test_records_that_the_erase_of_another_sink_has_taken_are_not_said_to_remain(project):
    other = f"o: {{{HOURLY.replace('out/', 'o/')}}}"
    bench = project(text(pipe="archive: 1d", to="{sink: o}", sinks=other))
    send_kafka(bench, people(ANN, "bob"))
    bench.advance("10m")
    erase(bench)
    assert [each["kind"] for each in erase(bench, target="o")["remaining"]] == ["other sinks"]
