"""Decides which change of each key stands."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from tidegate.times import MINUTE_MS

_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]{1,3})?")
_TIME = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[Tt ][0-9:]+(?:\.([0-9]+))?.{0,6})?")
_EXPONENT_BIAS = 50_000
_NINES_COMPLEMENT = str.maketrans("0123456789", "9876543210")
_EPOCH = datetime(1, 1, 1, tzinfo=UTC)
_ZERO = "1"
_SCALE_CHARS = 4
# A statement's time is that of its start, so it may be a little behind one that committed earlier.
_SKEW_MAX_MS = 5 * MINUTE_MS


def version_on(path: str, value: str) -> str:
    """Versions from different paths cannot be compared, so each begins with a mark of its own."""
    return _scale_of(path) + sortable(value)


@lru_cache(maxsize=256)
def _scale_of(path: str) -> str:
    return hashlib.sha256(path.encode()).hexdigest()[:_SCALE_CHARS]


def sortable(version: str) -> str:
    """Text that sorts as the version does: a number by value, a time by instant, else as text."""
    if _NUMBER.fullmatch(version):
        sign, digits, _ = (number := Decimal(version)).as_tuple()
        kept = "".join(map(str, digits)).strip("0")
        size = f"{number.adjusted() + _EXPONENT_BIAS:05d}{kept}"
        return (
            _ZERO if not kept else f"0{size.translate(_NINES_COMPLEMENT)}~" if sign else f"2{size}"
        )
    if found := _TIME.fullmatch(version):
        try:
            moment = datetime.fromisoformat(version.upper())
        except ValueError:
            return f"4{version}"
        seconds = (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(seconds=1)
        return f"3{seconds:012d}{(found[1] or '').rstrip('0')}"
    return f"4{version}"


class Stamp(NamedTuple):
    version: str  # empty if it has none, as a tombstone
    intake: str
    source_ms: int = 0  # when the database made it, if the version is its log's position

    @property
    def scale(self) -> str:
        return self.version[:_SCALE_CHARS]

    @property
    def is_snapshot(self) -> bool:
        """Each of PostgreSQL's has position 0, so a second one is known only by its time."""
        return bool(self.source_ms) and self.version[_SCALE_CHARS:] == _ZERO

    def outranks(self, other: "Stamp | None") -> bool:
        if other is None:
            return True
        if self.version == other.version or self.scale != other.scale:
            return self.intake >= other.intake
        if self.is_snapshot:
            return self.source_ms > other.source_ms
        return self.version > other.version


class KeyChange(NamedTuple):
    """Keys are hashes. With neither key, it truncates."""

    stamp: Stamp
    puts: str | None
    removes: str | None
    unchanged: Sequence[str] = ()


# Where a value may be, the likeliest first: in a change's row, by index, or in a key's stored one.
Origins = tuple[int | str, ...]


class Row(NamedTuple):
    change: int  # its index
    carried: Mapping[str, Origins]  # the columns that it takes from earlier rows


class Folded(NamedTuple):
    stamps: dict[str, Stamp]  # of the keys whose stored rows, if any, are replaced or removed
    rows: dict[str, Row]
    truncated: Stamp | None
    has_log_restarted: bool  # a change lost by its position to one that was made long before it


def tombstone_of(key: str) -> str:
    """The hash under which its last removal with no version stays, once the key is made anew.

    A change from before that may be redriven, with a greater version than the new row's.
    """
    return key[::-1]


def fold(
    changes: Sequence[KeyChange], stored: Mapping[str, Stamp], truncated: Stamp | None
) -> Folded:
    """`stored` needs only the stamps that may outrank one of the changes."""
    stamps: dict[str, Stamp] = {}
    rows: dict[str, Row] = {}
    last_rows: dict[str, Row] = {}  # also of the keys that have since been removed
    # Debezium gives a changed key as a delete and an insert, at one position.
    removed_at = {c.stamp.version: c.removes for c in changes if c.stamp.version and not c.puts}

    has_log_restarted = False

    def beats(stamp: Stamp, rival: Stamp | None) -> bool:
        nonlocal has_log_restarted
        if rival is None or stamp.outranks(rival):
            return True
        has_log_restarted |= 0 < rival.source_ms < stamp.source_ms - _SKEW_MAX_MS
        return False

    def takes(key: str, stamp: Stamp) -> bool:
        rival, tombstone = stamps.get(key) or stored.get(key), stored.get(tombstone_of(key))
        if is_newest := beats(stamp, rival) and stamp.outranks(tombstone):
            stamps[key] = stamp
        return is_newest

    def origins(column: str, *keys: str | None) -> Origins:
        found: Origins = ()
        for key in filter(None, keys):
            row = last_rows.get(key)
            found += row.carried.get(column, (row.change,)) if row else (key,)
        return tuple(dict.fromkeys(found))

    for index in _in_order(changes):
        stamp, puts, removes, unchanged = changes[index]
        if not beats(stamp, truncated):
            continue
        if not (puts or removes):
            truncated = stamp
        if removes and takes(removes, stamp):
            rows.pop(removes, None)
            stamps |= {} if stamp.version else {tombstone_of(removes): stamp}
        was_vacated = puts in stamps and puts not in rows
        if puts and takes(puts, stamp):
            moved = removes or removed_at.get(stamp.version)
            moved = moved and _unless_reused(moved, stamps.get(moved) or stored.get(moved), stamp)
            # A row that moves to a vacated key has nothing to do with the row that was there.
            own = None if moved and was_vacated else puts
            carried = {column: origins(column, moved, own) for column in unchanged}
            rows[puts] = last_rows[puts] = Row(index, carried)
    rows = {key: row for key, row in rows.items() if stamps[key].outranks(truncated)}
    return Folded(stamps, rows, truncated, has_log_restarted)


def _unless_reused(old_key: str, newest: Stamp | None, move: Stamp) -> str | None:
    """A key change may come late or again, when another row has its old key."""
    is_reused = newest and newest.version != move.version and not move.outranks(newest)
    return None if is_reused else old_key


def _in_order(changes: Sequence[KeyChange]) -> list[int]:
    """By version where all have one, so that an unchanged value comes from the change before."""
    has_one_scale = len({each.stamp.scale for each in changes}) == 1
    start = 0 if has_one_scale and not any(each.stamp.is_snapshot for each in changes) else 1
    return sorted(range(len(changes)), key=lambda index: changes[index].stamp[start:2])
