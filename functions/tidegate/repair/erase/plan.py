"""What an erase was asked, how far it has got, and its result."""

from typing import Literal, TypedDict

import msgspec

from tidegate.errors import NotFoundError, UsageError
from tidegate.events import exact_json
from tidegate.project.model import Project
from tidegate.repair.erase.condition import Condition, parse
from tidegate.runtime.invocation import Runtime

Kind = Literal[
    "unreadable records",
    "runs",
    "other sinks",
    "dependants",
    "bucket versions",
    "point-in-time recovery",
]


class Remaining(TypedDict):
    """A place that may still hold the data. The command or the date clears it."""

    kind: Kind
    place: str
    command: str | None
    until: str | None


class Erased(TypedDict):
    """`rows` are the target's own. `objects` are the objects or data files that lost any."""

    rows: int
    objects: int
    archived: int
    failures: int
    remaining: list[Remaining]


class Counts(msgspec.Struct):
    rows: int = 0
    objects: int = 0
    archived: int = 0
    failures: int = 0


class Unjudged(msgspec.Struct, array_like=True):
    """What one place holds that could not be judged, or removed."""

    amount: int = 0
    until_ms: int = 0  # when the last of it goes


Place = Literal["archive", "failures", "invalid", "strays", "table", "elsewhere"]


class Sought(msgspec.Struct, array_like=True):
    """The archived records of a period that has lost rows."""

    rows: int = 0  # that they gave it
    matched: int = 0  # of those rows
    unjudged: int = 0  # of those rows


class Overwrite(msgspec.Struct, frozen=True):
    """An object of invalid records, and the work file that is to take its place."""

    key: str
    etag: str
    work_file: str


class ErasePlan(msgspec.Struct, tag="erase"):
    condition: Condition
    sink: str  # empty for a table that nodes write
    table: str
    settings: bytes  # the sink's, since a deployment may remove it meanwhile
    phase: int = 0
    after: str = ""  # where the phase goes on
    counts: Counts = msgspec.field(default_factory=Counts)
    unjudged: dict[Place, dict[str, Unjudged]] = {}  # then by pipe, if it has one
    periods: dict[str, Sought] = {}
    revisited: dict[str, Sought] = {}  # those whose records an earlier erase could not all judge

    # Packed schemas of the columns that the condition names: those of the published rows, those
    # that only other records have, and those by which the rows were surveyed.
    published: bytes = b""
    unpublished: bytes = b""
    surveyed: bytes = b""
    directories: list[str] = []  # the names that only `name=value` directories have
    surveyed_directories: list[str] = []
    buckets: set[str] = set()  # that hold any of the objects; empty text for the lake
    survey: int = 0  # rises when the types change, which voids what has been found
    inferred_until: str = ""
    surveyed_until: str = ""

    # What the sink held once it was flushed. Records that come later are new data.
    held_seqs: dict[str, int] = {}
    held_ms: int = 0

    # Of the last try to commit to the table: the metadata that it built on, and its work file.
    base: str = ""
    commit: str = ""
    key_files: int = 0  # work files of erased keys, beside those that the commit names
    overwrite: Overwrite | None = None
    replaced_blob: str = ""  # of a group of failures


def plan_erase(rt: Runtime, target: str, where: str) -> ErasePlan:
    sink, table = _resolved(rt.project, target)
    settings = exact_json.dumps(rt.project.sink(sink).stored()) if sink else b""
    return ErasePlan(parse(where), sink, table, settings)


def _resolved(project: Project, target: str) -> tuple[str, str]:
    """The sink and the table. As in `query`, a sink's name comes first."""
    if target in project.sinks:
        return target, project.sinks[target].table or ""
    named = [name for name in project.tables if target in (name, name.rpartition(".")[2])]
    if len(named) > 1 and target not in named:
        raise UsageError(f"{' and '.join(named)} are both named {target}; give the whole name")
    if not named:
        known = ", ".join(dict.fromkeys([*project.sinks, *project.tables]))
        advice = f"use one of {known}" if known else "add one to tidegate.yaml"
        raise NotFoundError(f"there is no sink or table named {target!r}; {advice}")
    table = target if target in named else named[0]
    return project.tables[table] or "", table
