"""What a sink keeps in the table. One writer changes all of it, fenced by `WriterState`."""

import hashlib

import msgspec

from tidegate.backends.blobs import WORK_PREFIX
from tidegate.backends.ports import Key
from tidegate.lake.periods import Period
from tidegate.project.sinks import Compression
from tidegate.runtime.leases import FencedLease, Lease
from tidegate.times import compact


class Block(msgspec.Struct, array_like=True, gc=False):
    """Compressed lines for one directory, as the journal holds them."""

    directory: str
    period: Period | None
    settings: str  # the hash of the sink's settings at intake
    invalid: bool
    arrived_ms: int
    records: int
    raw_bytes: int
    data: bytes


class Chunk(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A work file: part of an object to come."""

    name: str
    size_bytes: int
    raw_bytes: int


class OpenFile(msgspec.Struct):
    """An object to come. Once it has a key it is a plan, and never changes."""

    directory: str
    period: Period | None
    settings: str
    invalid: bool
    timer: str = ""  # the sort key of the timer for its window; a late draft has none
    chunks: list[Chunk] = []
    records: dict[str, int] = {}  # by pipe
    raw_bytes: int = 0
    key: str = ""


class Timer(msgspec.Struct, frozen=True):
    """At `at_ms`, close a draft or revise a period."""

    at_ms: int
    draft: str = ""
    period: Period | None = None


class Unsealed(msgspec.Struct, frozen=True):
    """Marks a period with records that no manifest lists yet."""

    period: Period
    timer: str = ""  # set if the records are late


class Sealed(msgspec.Struct, frozen=True):
    period: Period
    revision: int
    records: int = 0
    objects: int = 0
    sealed_ms: int = 0


class Published(msgspec.Struct, frozen=True):
    bucket: str | None
    key: str
    records: int
    size_bytes: int
    format: str
    compression: Compression
    revision: int  # the first manifest that lists it


class SealEvent(msgspec.Struct, frozen=True):
    """Tells workflows of a seal. Revision 0 spans all the empty periods before the sink began."""

    start_ms: int
    end_ms: int
    revision: int
    late: int = 0  # for late records: the writer's count of `revisions`, with this one


class Backlog(msgspec.Struct):
    """The entries of one pipe's journal that are seen, but not yet folded into drafts."""

    folded_seq: int = 0
    seen_seq: int = 0
    entries: int = 0
    records: int = 0
    raw_bytes: int = 0
    due_ms: int | None = None


class Round(msgspec.Struct, rename={"blocks_done": "pieces_done"}):
    """A fold of a pipe's backlog that takes more than one transaction."""

    pipe: str
    blocks_done: int = 0


class Hold(msgspec.Struct, frozen=True):
    """The sources were clear for a seal up to `horizon_ms`, as learnt at `cleared_ms`."""

    horizon_ms: int
    cleared_ms: int


class WriterState(msgspec.Struct, rename={"pending_files": "plans"}):
    began_ms: int
    lease: Lease | None = None
    backlogs: dict[str, Backlog] = {}
    delivered: dict[str, int] = {}  # by pipe
    round: Round | None = None
    fullest: dict[str, int] = {}  # the bytes left before the size roll, in the fullest drafts
    drafts: int = 0
    pending_files: int = 0
    last_key_ms: int = 0
    sealed_until_ms: int | None = None
    calendar: str = ""  # the unit and zone of the periods sealed so far
    hold: Hold | None = None
    announcing: Sealed | None = None
    sweep_ms: int | None = None
    revisions: int = 0  # how often late records have revised a period


class Writer(FencedLease[WriterState]):
    @property
    def sink(self) -> str:
        return self._task.name


def writer_key(sink: str) -> Key:
    return Key(f"sink#{sink}")


def period_sort(period: Period | None) -> str:
    return compact(period.start_ms) if period else "-"


def draft_id(period: Period | None, directory: str) -> str:
    return f"{period_sort(period)}#{hashlib.sha256(directory.encode()).hexdigest()[:24]}"


def chunk_prefix(sink: str) -> str:
    return f"{WORK_PREFIX}sinks/{sink}/"


def open_files_of(sink: str) -> str:
    return f"draft#{sink}"


def pending_files_of(sink: str) -> str:
    return f"plan#{sink}"


def timers_of(sink: str) -> str:
    return f"timer#{sink}"


def unsealed_of(sink: str) -> str:
    return f"unsealed#{sink}"


def sealed_of(sink: str) -> str:
    return f"sealed#{sink}"


def objects_of(sink: str) -> str:
    return f"object#{sink}"


def seal_events_of(sink: str) -> str:
    return f"notice#{sink}"
