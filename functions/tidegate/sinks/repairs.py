"""What a replay or an erase does in the place of a sink's writer, apart from the rewrite itself."""

from collections.abc import Iterable
from itertools import islice

from msgspec.structs import replace

from tidegate.backends import stored
from tidegate.backends.ports import Put
from tidegate.journal import log
from tidegate.lake.periods import Period
from tidegate.sinks import buffers, publisher, schemas, seals, state
from tidegate.sinks.state import Intakes, Steps, Unsealed, Writer
from tidegate.sinks.writer import take_up

# An item holds them, and each may be 1KB.
_KEYS_MAX = 100


def flush(writer: Writer, span: Period | None, held_seqs: dict[str, int]) -> Steps:
    """Publishes all that the journals hold, at least for the periods in the span.

    Fills `held_seqs`: by pipe, the sink then has exactly the entries up to that one.
    """
    rt = writer.rt
    yield from take_up(writer)
    heads = {pipe: log.read_head(rt, pipe).value.seq for pipe in writer.pipes}
    newest = {pipe: buffers.scan_journal(writer, pipe) for pipe in writer.pipes}
    yield from publisher.append_and_publish(writer, newest)
    yield

    def is_wanted(period: Period | None) -> bool:
        return not (span and period) or span.start_ms <= period.start_ms < span.end_ms

    files = state.OPEN_FILES.query(rt, writer.sink)
    buffers.close_files(writer, ((f.key.sort, f.value) for f in files if is_wanted(f.value.period)))
    yield from publisher.publish_pending(writer)
    for pipe, seq in heads.items():
        held_seqs[pipe] = max(seq, writer.state.backlogs[pipe].appended_seq)


def mark(writer: Writer, period: Period, keys: Iterable[str], intakes: Intakes) -> Put:
    """The write that gives a period whose rows have changed its next revision, with `revise`.

    `keys` are those of its objects that lost rows. `intakes` are those of the rows that it gained.
    """
    key = state.UNSEALED.key(writer.sink, state.period_sort(period))
    found = stored.load(writer.rt.table, key, Unsealed)
    old = found.value if found else Unsealed(period, intakes={})
    new = replace(old, intakes=state.earliest(old.intakes, intakes))
    if writer.state.is_sealed(period):
        by_directory = {each.rpartition("/")[0]: each for each in (*(old.repaired or ()), *keys)}
        named = tuple(islice(by_directory.values(), _KEYS_MAX + 1))
        is_too_many = old.repaired is None or len(named) > _KEYS_MAX
        new = replace(new, is_repaired=True, repaired=None if is_too_many else named)
    return stored.put(key, new)


def revise(writer: Writer) -> Steps:
    """Commits the next revision of each marked period. One that is still open is sealed as ever."""
    yield from take_up(writer)
    for each in state.UNSEALED.values(writer.rt, writer.sink):
        if each.is_repaired:
            yield from seals.seal_period(writer, each.period)
    # The values that did not fit a declared type may be gone, so the writer tries it again.
    if (item := schemas.item_of(writer.rt, writer.sink)) and item.refused:
        writer.state.columns = ""
        writer.commit(schemas.put(writer.sink, replace(item, refused={})))
