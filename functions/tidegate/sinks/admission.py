"""Takes pending files into the sink's schema, before any of them is written.

Each is admitted in the transaction that stores the schema, so every writer would upload the same
rows for it. If earlier objects must change for its records, that is done first.
"""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from tidegate.backends import stored
from tidegate.backends.ports import Write
from tidegate.backends.stored import Stored
from tidegate.events import exact_json
from tidegate.lake.columns import fit_check
from tidegate.lake.formats import format_of, staging_codec
from tidegate.lake.iceberg.lines import Line
from tidegate.lake.jsonl import line_batches
from tidegate.lake.schema.admission import Admission
from tidegate.lake.schema.fields import Schema, changes
from tidegate.lake.schema.inference import with_counts
from tidegate.project.values import MB
from tidegate.sinks import evolution, misfits, schemas, state, widening
from tidegate.sinks.misfits import Refused, Verdict
from tidegate.sinks.state import OpenFile, Writer
from tidegate.sinks.tables.rules import Rules

_RAW_BYTES_A_STEP = 128 * MB
# A file is cut where it reaches one of these. Its cells take over a minute to rewrite,
# and what is refused is held in memory.
CELLS_MAX = 200_000_000
_REFUSED_MAX = 20_000
_REFUSED_MAX_BYTES = 8 * MB


def is_ready(writer: Writer, file: OpenFile) -> bool:
    if file.admitted:
        return file.admitted_key == writer.key_for(file)
    return not format_of(writer.settings(file)).has_columns


def admit(writer: Writer, pending: Sequence[Stored[OpenFile]]) -> None:
    """One step towards admitting the first of the oldest files, and perhaps some after it."""
    first = pending[0]
    table = writer.table_settings(first.value)
    if table:
        evolution.claim_table(writer, table)
    item = schemas.item_of(writer.rt, writer.sink)
    if not (item or table) and _was_uploaded(writer, first):
        return
    if not (ready := evolution.ready_schema(writer, item, writer.settings(first.value).columns)):
        return
    item, before = ready
    obstacles = evolution.Obstacles(writer, item)
    admission = Admission(before, state.file_number(first.key.sort), obstacles.since)
    verdicts: list[tuple[Stored[OpenFile], Verdict]] = []
    rules = Rules(table, item.source, writer.memory_bytes) if table else None
    for each in (each for each in pending if not is_ready(writer, each.value)):
        if writer.table_settings(each.value) != table or (rules and rules.is_full):
            break
        staged = writer.settings(each.value).columns
        if evolution.columns_for(writer, item, admission.schema, staged) != before.declared:
            break
        verdicts.append((each, verdict := _judge(writer, each.value, admission, rules)))
        raw_bytes = sum(file.value.raw_bytes for file, _ in verdicts)
        if not verdict.is_whole or raw_bytes >= _RAW_BYTES_A_STEP:
            break
    after = admission.schema
    # Blanks are worth a rewrite, but never a refusal.
    needed = [c.old.since for c in changes(before, after) if not obstacles.since(c.old.since)]
    if needed:
        # The records are judged again afterwards, and counted then.
        widened = replace(after, root=with_counts(after.root, before.root))
        widening.begin(writer, "records", widened, min(needed))
        return
    writes: list[Write] = []
    source = rules.source if rules else item.source
    if after != before or item.is_unreadable_now or source != item.source:
        blob = schemas.stow(writer, after)
        item = replace(item, blob=blob, is_unreadable_now=False, source=source)
        writes.append(schemas.put(writer.sink, item))
    misfits.commit(writer, verdicts, writes)


def _was_uploaded(writer: Writer, pending: Stored[OpenFile]) -> bool:
    """Release 0.1 may have crashed just after an upload. That object is adopted as it is."""
    file = pending.value
    if info := writer.rt.objects.bucket(writer.settings(file).bucket).head(file.key):
        done = replace(file, admitted=True, uploaded_bytes=info.size_bytes)
        writer.commit(stored.put(pending.key, done))
    return info is not None


def _judge(writer: Writer, file: OpenFile, admission: Admission, rules: Rules | None) -> Verdict:
    sink = writer.settings(file)
    admission.begin_file()
    admission.seeds = schemas.seeds_of(writer.rt, [file.seeds])
    misfits_of = line_judge(admission, rules, sink.columns)
    refused: list[Refused] = []
    done = refused_bytes = 0
    for lines in line_batches(staging_codec(sink).decompress(writer.read(file.chunks))):
        is_full = len(refused) >= _REFUSED_MAX or refused_bytes >= _REFUSED_MAX_BYTES
        if is_full or admission.file_cells >= CELLS_MAX or (rules and rules.is_full):
            return Verdict(refused, cut_at=done)
        reasons = misfits_of(lines)
        refused += [Refused(done + n, lines[n], reasons[n]) for n in sorted(reasons)]
        refused_bytes += sum(len(lines[n]) for n in reasons)
        done += len(lines)
    return Verdict(refused)


def line_judge(
    admission: Admission, rules: Rules | None, checked: dict[str, str]
) -> Callable[[Sequence[bytes]], dict[int, str]]:
    """It admits lines, and says by index why it refuses some. `checked` is intake's `columns`."""
    why_misfit = fit_check(_unchecked(admission.schema, checked))

    def misfits_of(lines: Sequence[bytes]) -> dict[int, str]:
        records, reasons = list(map(exact_json.loads, lines)), dict[int, str]()
        staged = [Line(*each) for each in records] if rules else []
        if rules:
            records, reasons = [each.row for each in staged], rules.judge(staged, lines)
        # A line that only removes has no record.
        rows = [n for n, each in enumerate(records) if each is not None and n not in reasons]
        reasons |= {n: why for n in rows if (why := why_misfit(records[n]))}
        fitting = [n for n in rows if n not in reasons]
        found = admission.take([records[n] for n in fitting])
        reasons |= {fitting[n]: misfit.reason for n, misfit in found.items()}
        if rules:
            reasons = rules.without_column(fitting, admission.schema) | reasons
            reasons |= rules.uncastable(staged, admission.schema)
        return reasons

    return misfits_of


def _unchecked(schema: Schema, checked: dict[str, str]) -> dict[str, str]:
    """The declared columns that intake did not check these records against."""
    return {key: each for key, each in schema.declared.items() if checked.get(key) != each}
