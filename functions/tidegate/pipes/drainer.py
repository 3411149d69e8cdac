"""Moves a pipe's inbox into its journal, many letters to an entry."""

from collections.abc import Iterable

from tidegate.backends import stored
from tidegate.backends.ports import Check, ConflictError, MissingObjectError, Wake
from tidegate.backends.stored import Stored
from tidegate.pipes import dedupe, inbox, journal, packing
from tidegate.pipes.inbox import Drained, Letter
from tidegate.pipes.parcels import Parcel
from tidegate.runtime import Runtime
from tidegate.times import MINUTE_MS
from tidegate.work import wake

ROUND_MAX_LETTERS = 1000
ROUND_MAX_BYTES = 8 * 1024 * 1024
_ROUND_MAX_LANE_BYTES = 64 * 1024
_ROUND_MAX_MS = 2 * MINUTE_MS


def drain(rt: Runtime, task: Wake) -> None:
    pipe = task.name
    drained = inbox.read_drained(rt, pipe)
    while rt.remaining_ms() > _ROUND_MAX_MS:
        # The last commit's letters must be gone before the shards are read, or they come twice.
        rt.table.delete_many(drained.value.keys)
        inbox.delete_blobs(rt, drained.value.blobs)
        letters = one_round(inbox.letters(rt, pipe, ROUND_MAX_LETTERS))
        if not letters:
            if drained.value.keys:
                rt.table.write(stored.swap(drained, Drained()))
            return
        drained = _commit(rt, pipe, drained, letters)
    wake(rt, task)


def one_round(letters: Iterable[Stored[Letter]]) -> list[Stored[Letter]]:
    """The first letters. They span less than a `dedupe` window, so that a round which is done
    again after a crash finds no claim of its own replaced by a later one."""
    taken: list[Stored[Letter]] = []
    size_bytes = lane_bytes = 0
    for letter in letters:
        window_ms = letter.value.dedupe_window_ms
        if taken and 0 < window_ms <= inbox.posted_ms(letter) - inbox.posted_ms(taken[0]):
            break
        taken.append(letter)
        size_bytes += letter.value.size_bytes
        lane_bytes += letter.value.lane_bytes
        is_large = size_bytes >= ROUND_MAX_BYTES or lane_bytes >= _ROUND_MAX_LANE_BYTES
        if is_large or len(taken) >= ROUND_MAX_LETTERS:
            break
    return taken


def _commit(
    rt: Runtime, pipe: str, drained: Stored[Drained], letters: list[Stored[Letter]]
) -> Stored[Drained]:
    """A crash just after the commit leaves the letters, named as drained, and still due."""
    parcels = _open(rt, pipe, drained, letters)
    named = Drained(
        [letter.key for letter in letters],
        [letter.value.blob.key for letter in letters if letter.value.blob.key],
    )
    packed = None
    for _ in range(journal.RACES_MAX):
        head = journal.read_head(rt, pipe)
        if packed is None or packed.floors != head.value.floors:
            packed = packing.pack(rt, pipe, parcels, head.value.floors)
        try:
            version = packing.commit(rt, pipe, head, packed, stored.swap(drained, named))
        except ConflictError:
            # Raises if it was another drainer that won, and not intake or a seal.
            rt.table.write(Check(drained.key, drained.version))
        else:
            return Stored(drained.key, named, version)
    raise journal.too_busy(pipe)


def _open(
    rt: Runtime, pipe: str, drained: Stored[Drained], letters: list[Stored[Letter]]
) -> list[Parcel]:
    try:
        entrants = [
            dedupe.Entrant(f"{letter.key.sort[-16:]}#{index}", inbox.posted_ms(letter), parcel)
            for letter in letters
            for index, parcel in enumerate(inbox.open_letter(rt, letter.value))
        ]
    except MissingObjectError:
        rt.table.write(Check(drained.key, drained.version))
        raise
    return dedupe.drop_repeats(rt, pipe, entrants)
