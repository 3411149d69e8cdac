"""Takes the lines that give a matching row out of the sink's objects of invalid records."""

from collections.abc import Iterator
from pathlib import Path

from tidegate.backends.ports import MissingObjectError
from tidegate.errors import UnavailableError
from tidegate.events import exact_json
from tidegate.events.errors import BAD_RECORD
from tidegate.lake import parquet
from tidegate.lake.codecs import CODECS
from tidegate.lake.jsonl import each_line
from tidegate.lake.paths import INVALID_PREFIX
from tidegate.lake.views.sources import compression_of
from tidegate.repair.erase.columns import in_batches
from tidegate.repair.erase.erasure import Erasure
from tidegate.repair.erase.events import UNREADABLE, Given, together
from tidegate.repair.erase.plan import Overwrite
from tidegate.sinks.state import Steps


def scrub(erasure: Erasure) -> Steps:
    """An object that empties stays, or a writer that was frozen could upload it again."""
    rt, plan = erasure.rt, erasure.plan
    bucket = rt.objects.bucket(erasure.sink.bucket)
    erasure.turn.show("searching the invalid records")
    _overwrite(erasure)
    for key, _, _, etag in bucket.list(f"{INVALID_PREFIX}{plan.sink}/"):
        if key <= plan.after:
            continue
        yield
        with erasure.scratch() as folder:
            old, new = folder / "old", folder / "new"
            try:
                bucket.download(key, old)
                erased, unjudged = _filter(erasure, old, new)
            except (MissingObjectError, _DamagedError):
                erased, unjudged = 0, int(old.exists())
            if erased and not erasure.only_reads:
                work_file = erasure.turn.prefix + rt.unique_name()
                rt.objects.state.create(work_file, parquet.content_of(new))
                plan.overwrite = Overwrite(key, etag, work_file)
        plan.counts.objects += bool(erased)
        erasure.leave("invalid", "", unjudged)
        plan.after = key
        if plan.overwrite:
            # It is counted first. A crash just after this leaves the overwrite to the next worker.
            erasure.turn.commit()
            _overwrite(erasure)


class _DamagedError(Exception):
    pass


def _overwrite(erasure: Erasure) -> None:
    if due := erasure.plan.overwrite:
        bucket = erasure.rt.objects.bucket(erasure.sink.bucket)
        content = erasure.rt.objects.state.stream(due.work_file)
        if not bucket.replace(due.key, content, due.etag):
            info = bucket.head(due.key)
            if info and info.etag == due.etag:
                raise UnavailableError(f"{due.key} was not replaced")
        erasure.plan.overwrite = None


def _filter(erasure: Erasure, old: Path, new: Path) -> tuple[int, int]:
    """Returns how many lines it left out, and how many it could not judge."""
    # A line does not say which pipe it came by, and a keyed table's content may depend on that.
    pipes = erasure.pipes if erasure.is_keyed else erasure.pipes[:1]
    readers = [erasure.reader(each) for each in pipes or [""]]
    codec, now_ms = CODECS[compression_of(old)], erasure.rt.now_ms()

    def lines() -> Iterator[bytes]:
        try:
            with old.open("rb") as file:
                yield from each_line(codec.read(file))
        except MemoryError:
            raise
        except Exception:  # each codec has errors of its own
            raise _DamagedError from None

    def given(line: bytes) -> Given:
        try:
            event = exact_json.loads(line)["event"]
        except (*BAD_RECORD, LookupError, TypeError):
            return UNREADABLE
        return together(each.of_event(event, now_ms) for each in readers)

    erased = unjudged = 0
    with new.open("wb") as file:
        for some in in_batches(lines(), len):
            verdicts = erasure.judge(list(map(given, some)))
            erased, unjudged = erased + verdicts.count(True), unjudged + verdicts.count(None)
            kept = (line for line, verdict in zip(some, verdicts, strict=True) if not verdict)
            file.write(codec.compress(b"\n".join([*kept, b""])))
    return erased, unjudged
