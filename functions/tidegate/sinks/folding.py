"""Moves a sink's pieces out of the journals and into drafts, many entries at a time."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby

from tidegate.backends.ports import Wake
from tidegate.pipes import journal
from tidegate.pipes.journal import Segment
from tidegate.sinks.drafts import DraftEditor, is_sealed
from tidegate.sinks.state import Backlog, Draft, Piece, Round, Writer, WriterState, draft_id
from tidegate.work import wake

# One round is held in memory.
ROUND_MAX_ENTRIES = 1000
ROUND_MAX_RECORDS = 200_000
ROUND_MAX_RAW_BYTES = 48 * 1024 * 1024


def survey(writer: Writer, pipe: str) -> int:
    """Size up a pipe's new entries, up to one round. Returns the seq of our newest entry."""
    target = f"sink:{writer.sink}"
    backlog = writer.state.backlogs.setdefault(pipe, Backlog())
    newest_seq = journal.read_head(writer.rt, pipe).value.newest.get(target, 0)
    if backlog.seen_seq < newest_seq and not _is_a_round(backlog):
        for seq, entry in journal.entries(writer.rt, pipe, backlog.seen_seq, newest_seq):
            backlog.seen_seq = seq
            if segment := entry.segments.get(target):
                _note(writer.state, backlog, segment)
            if _is_a_round(backlog):
                break
        else:
            backlog.seen_seq = newest_seq
    return newest_seq


def must_fold(held: WriterState, size_bytes: int, now_ms: int) -> bool:
    """Whether a round is full, or a window or the size roll may have been reached."""
    backlogs = [backlog for backlog in held.backlogs.values() if backlog.entries]
    room_bytes = min([size_bytes, *held.fullest.values()])
    return sum(backlog.raw_bytes for backlog in backlogs) >= room_bytes or any(
        _is_a_round(backlog) or (backlog.due_ms or 0) <= now_ms for backlog in backlogs
    )


def fold(writer: Writer, pipe: str) -> None:
    """Fold what the survey saw. Each commit stores how far it has got, so a crash resumes."""
    held, backlog = writer.state, writer.state.backlogs[pipe]
    progress = held.round = held.round or Round(pipe)
    writer.commit()
    editor = DraftEditor(writer)
    remaining = _read_round(writer, pipe, backlog)[progress.pieces_done :]
    drafts = editor.load(list(dict(remaining)))
    for name, pairs in groupby(remaining, key=lambda pair: pair[0]):
        pieces = [piece for _, piece in pairs]
        for taken in _fill(editor, name, drafts.pop(name, None), pipe, pieces):
            progress.pieces_done += taken
            if editor.is_full:
                editor.commit()
    held.round = None
    held.backlogs[pipe] = Backlog(folded_seq=backlog.seen_seq, seen_seq=backlog.seen_seq)
    editor.commit()
    wake(writer.rt, Wake("journal", pipe))


def _is_a_round(backlog: Backlog) -> bool:
    return (
        backlog.entries >= ROUND_MAX_ENTRIES
        or backlog.records >= ROUND_MAX_RECORDS
        or backlog.raw_bytes >= ROUND_MAX_RAW_BYTES
    )


def _note(held: WriterState, backlog: Backlog, segment: Segment) -> None:
    backlog.entries += 1
    backlog.records += segment.records
    backlog.raw_bytes += segment.raw_bytes
    due_ms = segment.window_ends_ms
    if is_sealed(held, segment.oldest_period):
        due_ms = min(due_ms, segment.grace_ends_ms)
    backlog.due_ms = min(due_ms, backlog.due_ms or due_ms)


def _read_round(writer: Writer, pipe: str, backlog: Backlog) -> list[tuple[str, Piece]]:
    """Each piece with its draft's id: grouped by draft, and in journal order within one."""
    target = f"sink:{writer.sink}"
    name_of = lru_cache(maxsize=None)(draft_id)
    pairs = [
        (name_of(piece.period, piece.directory), piece)
        for _, entry in journal.entries(writer.rt, pipe, backlog.folded_seq, backlog.seen_seq)
        if target in entry.segments
        for piece in journal.read_segment(writer.rt, entry, target, list[Piece])
    ]
    return sorted(pairs, key=lambda pair: pair[0])


def _fill(
    editor: DraftEditor, name: str, draft: Draft | None, pipe: str, pieces: Sequence[Piece]
) -> Iterator[int]:
    """Add one directory's pieces, an object's worth at a time. Yields how many each step took."""
    while pieces:
        if draft and draft.settings != pieces[0].settings:
            editor.close(name, draft)
            draft = None
        draft = draft or editor.open(name, pieces[0])
        size_bytes = editor.settings(draft.settings).roll.size_bytes
        taken = list(_until_roll(pieces, draft.settings, size_bytes - draft.raw_bytes))
        editor.fill(name, draft, pipe, taken)
        if draft.raw_bytes >= size_bytes:
            editor.close(name, draft)
            draft = None
        pieces = pieces[len(taken) :]
        yield len(taken)


def _until_roll(pieces: Iterable[Piece], settings: str, room_bytes: int) -> Iterator[Piece]:
    for piece in pieces:
        if room_bytes <= 0 or piece.settings != settings:
            return
        room_bytes -= piece.raw_bytes
        yield piece
