"""The promises of a table as a whole: its view at any time, and the rest once healed."""

import re
from collections import Counter
from datetime import datetime
from pathlib import Path

from tests.lake.drift import parse, without_nulls
from tests.lake.readers import viewed
from tests.simulation.lake import promises as lake
from tests.simulation.lake.records import fits
from tests.simulation.lake.world import SINK
from tests.simulation.tables.reader import exact, timed
from tests.simulation.tables.world import TABLE
from tests.tables import judge
from tidegate.errors import TidegateError
from tidegate.times import DAY_MS

# Any other alert is false, or tells of an error that was contained.
_TRUE_ALERTS = re.compile(
    r"Data is stranded|cannot give column \w+ its declared type|a change did not carry"
    r"|cannot be tidied: \w+\.\w+ (failed|timed out)\.|do not fit its schema"
    r"|(?i:run|workflow) .*failed"
)


def check_view(simulation):
    """It has the table's rows. It may only fail where `columns` would round one of them."""
    watcher, model = simulation.watcher, simulation.model
    watcher.check()
    if not watcher.rows:
        return
    try:
        rows = list(map(timed, viewed(simulation.bench, f"from {TABLE} order by n")))
    except TidegateError as error:
        sent, types = (model.sent.get(n, {}) for n in watcher.rows), simulation.columns.items()
        assert not all(fits(each.get(key), of) for each in sent for key, of in types), error
        return
    times = [(row["n"], datetime.fromisoformat(row["_time"])) for row in rows]
    assert times == sorted((n, row["_time"]) for n, row in watcher.rows.items()), "a wrong view"
    for row in without_nulls(rows):
        assert row.get("large") == watcher.rows[row["n"]].get("large"), "a wrong view"
        model.check_row(row, "the view")


def check_all(simulation):
    watcher, model, rt = simulation.watcher, simulation.model, simulation.host.rt
    watcher.check()
    invalid = {pipe: lake.kept_as_invalid(rt, pipe) for pipe in rt.project.pipes}
    kept = [parse(text) for each in invalid.values() for text in each]
    assert not (kept and simulation.is_mended), "a record that fits is still invalid"
    expected = model.expected(Counter(each.get("after", each)["n"] for each in kept))
    found = set(watcher.rows)
    assert found == expected, f"rows {expected - found} are lost, and {found - expected} are wrong"
    landed = {pipe: model.messages[pipe] - len(each) for pipe, each in invalid.items()}
    lake.check_stats(rt, model.messages, landed)
    _check_readers(simulation)
    if simulation.variant.has_sink:
        _check_manifests(simulation)
    _check_alerts(simulation)


def check_clean(simulation, manifests):
    """`manifests` are those from before the days in which there was only upkeep."""
    watcher, rt = simulation.watcher, simulation.host.rt
    watcher.check()
    lake.check_clean(simulation)
    assert manifests.items() <= watcher.manifests.items(), "upkeep has made a revision"
    upkeep = simulation.states.stored.upkeep
    assert (upkeep.touched, upkeep.expiry_ms) == (None, None), "upkeep is still due"
    assert not list(rt.table.query(f"table#{TABLE}", prefix="note#")), "upkeep is still due"
    assert not list(rt.table.query(f"replacement#{SINK}")), "a widening's notes are left"
    if _awaits_weekly_sweep(watcher, rt.now_ms()):
        simulation.states.reached["the weekly sweep is awaited"] += 1
        simulation.advance(8 * DAY_MS + rt.project.retention.snapshots_ms)
    left = _unnamed(watcher)
    assert not left, f"files that nothing names are left: {sorted(left)}"
    held = {each["snapshot-id"] for each in watcher.metadata["refs"].values()}
    assert {each["snapshot-id"] for each in watcher.metadata["snapshots"]} == held, "no expiry"
    _check_readers(simulation)
    _check_alerts(simulation)


def _awaits_weekly_sweep(watcher, now_ms):
    """Only it finds what another tool, or a frozen worker, wrote after the daily ones had ended."""
    if watcher.is_last_commit_foreign:
        return True
    times_ms = [Path(each).stat().st_mtime * 1000 for each in _unnamed(watcher)]
    has_just_swept = now_ms - watcher.last_swap_ms < DAY_MS
    return bool(times_ms) and (has_just_swept or min(times_ms) >= watcher.last_swap_ms)


def _unnamed(watcher):
    watcher.check()
    paths = (path for folder in watcher.folders for path in Path(folder).rglob("*"))
    return {str(each) for each in paths if each.is_file()} - watcher.named


def _check_readers(simulation):
    rows = without_nulls(exact(judge.table_rows(simulation.bench, TABLE, by="n", times=True)))
    ours = simulation.watcher.rows
    assert [row["n"] for row in rows] == sorted(ours), "pyiceberg reads other rows"
    for row in map(timed, rows):
        # It reads a null list of structs as an empty one.
        assert {"items": []} | row == {"items": []} | ours[row["n"]], f"pyiceberg reads {row}"
    check_view(simulation)


def _check_manifests(simulation):
    """Each row of ours is in the snapshot that its period's newest manifest counts."""
    watcher, variant = simulation.watcher, simulation.variant
    for n, row in watcher.rows.items():
        period = variant.period_of(row["_time"])
        if n in simulation.model.sent and (manifest := watcher.manifests.get(period)):
            assert n in watcher.rows_in(period, manifest["snapshot"]), f"row {n} has no revision"
        elif n in simulation.model.sent:
            assert period == variant.period_of(simulation.now), f"row {n} is not sealed"


def _check_alerts(simulation):
    for subject, message in simulation.services.alerts:
        assert _TRUE_ALERTS.search(f"{subject}: {message}"), f"a false alert: {subject}: {message}"
