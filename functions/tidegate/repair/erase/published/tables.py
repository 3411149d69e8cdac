"""Switches a table to its rewritten files in one commit, and deletes all that it had before."""

import re

import msgspec

from tidegate.backends import stored
from tidegate.backends.blobs import STRAY_AFTER_MS
from tidegate.backends.ports import RefusedError
from tidegate.lake.periods import STEP_MS, Period, period_at
from tidegate.repair.erase.erasure import Erasure
from tidegate.repair.erase.plan import Counts
from tidegate.repair.erase.published.table_files import Files
from tidegate.repair.turns import RefusalError
from tidegate.sinks import repairs
from tidegate.sinks.state import Steps
from tidegate.tables import commits, sweep
from tidegate.tables.commits import Change
from tidegate.tables.table import Table, load_own
from tidegate.tables.workspace import Workspace

# The id of the last erase, by which it knows its own commit.
_ERASED = "tidegate.erased"
# What no commit takes with it into its next attempt. Another tool's does keep its other files.
_NEVER_REUSED = re.compile(
    r"/(?:[0-9]{19}-[0-9a-f]{16}\.parquet|[0-9a-f]{16}-(?:deletes\.parquet|m[0-9]+\.avro)"
    r"|snap-[0-9]+-[0-9a-f]{16}\.avro|[^/]*\.metadata\.json)\Z"
)
_WRITES_A_COMMIT = 50
_DELETED_A_STEP = 10_000


class _Commit(msgspec.Struct):
    """What is left to do once it has been made."""

    counts: Counts
    steps: list[int]
    key_files: list[str]
    listed: list[str]  # before it, so no later commit adds one of them
    doubtful: dict[str, int]  # those that another tool may yet commit, each with its time
    elsewhere: list[str]  # that the table named outside its prefix


def open_files(erasure: Erasure, earlier: Files | None = None) -> Files | None:
    """None until the table has been made."""
    try:
        table = load_own(erasure.rt, erasure.plan.table, earlier.table if earlier else None)
    except RefusedError as error:
        raise RefusalError(str(error)) from None
    return Files(erasure, table, earlier) if table else None


def survey(erasure: Erasure) -> Steps:
    if files := open_files(erasure):
        _require_forgettable(files.table)
        yield from files.survey()


def count(erasure: Erasure) -> Steps:
    """For a dry run, in place of the commit."""
    if files := open_files(erasure):
        yield from files.survey()
        _prepare(erasure, files, _Commit(Counts(), [], [], [], {}, []))
        _add_counts(erasure)


def switch(erasure: Erasure) -> Steps:
    files, job = open_files(erasure), erasure.turn.state
    while files and files.table.metadata.properties.get(_ERASED) != erasure.turn.report.id:
        if erasure.plan.base not in ("", files.table.entry.metadata_location):
            # The last try has lost its race, and can never win it.
            job.is_final, erasure.plan.base = bool(erasure.plan.counts.objects), ""
            erasure.plan.commit = ""
            erasure.turn.commit()
        _require_forgettable(files.table)
        yield from files.survey()
        yield from files.rewrite()
        yield
        _commit(erasure, files)
        files = open_files(erasure, files)
    job.is_final, erasure.plan.base = True, ""
    _add_counts(erasure)


def _commit(erasure: Erasure, files: Files) -> None:
    def plan(work: Workspace) -> Change | None:
        if work.table is not files.table or files.unwritten:
            return None
        table, now_ms = work.table, erasure.rt.now_ms()
        (bucket, prefix), named = table.home, sweep.named_keys(table)
        commit = _Commit(Counts(), [], [], [], {}, [])
        for key, _, modified_ms, _ in bucket.list(prefix):
            if key in named or _NEVER_REUSED.search(key) or modified_ms <= now_ms - STRAY_AFTER_MS:
                commit.listed.append(key)
            else:
                commit.doubtful[key] = modified_ms
        commit.elsewhere = [k for k in named if not k.startswith((prefix, table.private_prefix))]
        _prepare(erasure, files, commit)
        erasure.turn.state.is_final, erasure.plan.base = True, table.entry.metadata_location
        # An overtaken worker stops here, or else loses the swap: it has read the table already.
        erasure.turn.commit()
        return Change(
            added=[each for _, note in files.replaced for each in note.written],
            removed=[each.entry for each, _ in files.replaced],
            properties={_ERASED: erasure.turn.report.id},
            keeps_rows=not commit.counts.rows,
            forgets=True,
        )

    commits.commit(files.table, erasure.memory_bytes, plan)


def purge(erasure: Erasure) -> Steps:
    """Deletes what the table no longer names."""
    if not (erasure.plan.commit and (files := open_files(erasure))):
        return
    commit, named = _read(erasure), sweep.named_keys(files.table)
    left = [key for key in commit.listed if key not in named and key > erasure.plan.after]
    for start in range(0, len(left), _DELETED_A_STEP):
        erasure.turn.show("deleting the earlier files", start, len(left))
        yield
        files.table.home[0].delete(some := left[start : start + _DELETED_A_STEP])
        erasure.plan.after = some[-1]
    times_ms = [time_ms for key, time_ms in commit.doubtful.items() if key not in named]
    erasure.leave("table", "", len(times_ms), max(times_ms, default=0) + STRAY_AFTER_MS)
    erasure.leave("elsewhere", "", len(set(commit.elsewhere) - named))


def mark(erasure: Erasure) -> Steps:
    """Gives each period that has lost rows its next revision."""
    plan, writer = erasure.plan, erasure.turn.hold(erasure.plan.sink)
    periods = changed_periods(erasure)
    for start in range(int(plan.after or 0), len(periods), _WRITES_A_COMMIT):
        yield
        some, plan.after = periods[start:][:_WRITES_A_COMMIT], str(start + _WRITES_A_COMMIT)
        writer.commit(*(repairs.mark(writer, each, (), {}) for each in some))


def changed_periods(erasure: Erasure) -> list[Period]:
    unit, zone = erasure.sink.period, erasure.rt.project.zone(erasure.sink)
    steps = _read(erasure).steps if erasure.plan.commit else []
    return sorted({period_at(unit, zone, each * STEP_MS) for each in steps})


def load_keys(erasure: Erasure) -> None:
    if erasure.plan.commit:
        erasure.load_keys(_read(erasure).key_files)


def _prepare(erasure: Erasure, files: Files, commit: _Commit) -> None:
    notes = [note for _, note in files.replaced if note.rows]
    commit.counts = Counts(sum(each.rows for each in notes), len(notes))
    commit.steps = sorted({step for each in notes for step in each.steps})
    commit.key_files = [each.keys for each in notes if each.keys]
    name = erasure.turn.prefix + erasure.rt.unique_name()
    erasure.rt.objects.state.put(name, stored.encode(commit))
    erasure.plan.commit = name


def _read(erasure: Erasure) -> _Commit:
    return stored.decode(erasure.rt.objects.state.get(erasure.plan.commit), _Commit)


def _add_counts(erasure: Erasure) -> None:
    if erasure.plan.commit:
        load_keys(erasure)
        own, counts = _read(erasure).counts, erasure.plan.counts
        counts.rows, counts.objects = counts.rows + own.rows, counts.objects + own.objects


def _require_forgettable(table: Table) -> None:
    if held := sorted(set(table.metadata.json.get("refs") or ()) - {"main"}):
        raise RefusalError(
            f"table {table.name} has the tag or branch {held[0]}, whose snapshot would keep the "
            "rows; drop it with the tool that made it"
        )
    if table.metadata.properties.get("gc.enabled", "true").lower() != "true":
        raise RefusalError(
            f"table {table.name} has gc.enabled=false, so others may use its files; set it to true"
        )
