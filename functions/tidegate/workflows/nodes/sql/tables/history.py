"""What a table's properties remember of the nodes that write it. No I/O."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import NamedTuple

import msgspec

from tidegate.events import exact_json
from tidegate.lake.periods import FOREVER
from tidegate.project.model import Project
from tidegate.project.nodes import TableWrite
from tidegate.project.values import KeyPath
from tidegate.project.workflows import Node, each_node
from tidegate.workflows.nodes.sql.ownership import NodePath, Stamp, is_newer

_PROPERTY = "tidegate.writes"
# Enough for the runs that are under way at once.
_RECENT_MAX = 200

# The `subflow` nodes that lead to a node, outermost first, and then that node.
Chain = tuple[NodePath, ...]


class Writer(msgspec.Struct, frozen=True, array_like=True):
    chain: Chain
    label: str  # for `_run_key`. A node that has been renamed has its old one
    query: str  # a digest of its SQL


class Written(msgspec.Struct, frozen=True, array_like=True):
    rows: str  # a digest of their time, and of whose they are
    run: str
    rank: int
    token: str  # by which an attempt knows its own commit


class History(msgspec.Struct, omit_defaults=True):
    labels: list[str] = []  # the first is left out of `_run_key`, where it would stand alone
    writers: list[Writer] = []
    recent: list[Written] = []
    newest: Stamp | None = None  # of all the writes
    replaced: Stamp | None = None  # the last with `replace: all`
    early_ms: int = 0  # when a result was last written for a time that had yet to come

    @classmethod
    def of(cls, properties: Mapping[str, str]) -> "History":
        return msgspec.json.decode(properties.get(_PROPERTY, "{}"), type=cls)

    def as_properties(self) -> dict[str, str]:
        return {_PROPERTY: msgspec.json.encode(self).decode()}

    def run_key(self, own: Writer, detail: str, current: Mapping[Chain, str]) -> str | None:
        """Registers the writer. `current` has today's writers, each with its query's digest."""
        label = self._label(own, current)
        known = [each.chain for each in self.writers]
        at = known.index(own.chain) if own.chain in known else len(known)
        self.writers[at : at + 1] = [Writer(own.chain, label, own.query)]
        if detail:
            return f"{detail}@{label}"  # in this order, a file's bounds tell keys apart
        return None if label == self.labels[0] else label

    def _label(self, own: Writer, current: Mapping[Chain, str]) -> str:
        labels = {each.chain: each.label for each in self.writers}
        # Of two that share a label and are both in the project, the later has taken it over.
        holders = {each.label: each.chain for each in self.writers if each.chain in current}
        if label := labels.get(own.chain):
            if own.chain not in current or holders[label] == own.chain:
                return label
        else:
            come = [
                Writer(chain, "", query) for chain, query in current.items() if chain not in labels
            ]
            gone = list({w.label: w for w in self.writers if w.label not in holders}.values())
            old = _likest(own, gone)
            if old and (heir := _likest(old, come)) and heir.chain == own.chain:
                return old.label
        name = ">".join(".".join(each) for each in own.chain)
        names = (f"{name}~{n}" if n > 1 else name for n in count(1))
        label = next(each for each in names if each not in self.labels)
        self.labels.append(label)
        return label

    def superseder(self, own: Stamp, rows: str, settings: TableWrite, now_ms: int) -> str | None:
        """The run that has written what this write would overwrite, and is newer."""
        for each in self.recent:
            if each.rows == rows and each.rank > own.rank > 0:
                return each.run
        rival = self.newest if settings.replace else self.replaced if settings.key else None
        return rival.run if rival and self._outranks(rival, own, now_ms) else None

    def record(self, own: Stamp, written: Written, settings: TableWrite, now_ms: int) -> None:
        others = [each for each in self.recent if each.rows != written.rows]
        self.recent = [*others, written][-_RECENT_MAX:]
        if not (self.newest and self._outranks(self.newest, own, now_ms)):
            self.newest = own
        if settings.replace:
            self.replaced = own
        if own.time_ms > now_ms:
            self.early_ms = now_ms

    def horizon_ms(self, time_ms: int, now_ms: int) -> int:
        """Later times do not count as newer: a future `--at` must not block the schedule."""
        return now_ms if 0 < self.early_ms <= time_ms <= now_ms else FOREVER.end_ms

    def _outranks(self, found: Stamp, own: Stamp, now_ms: int) -> bool:
        return is_newer(found, own, None) and found.time_ms <= self.horizon_ms(own.time_ms, now_ms)


def digest(*values: object) -> str:
    """The order of an object's keys makes no difference."""
    text = json.dumps(json.loads(exact_json.dumps(values), parse_float=str), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _likest(writer: Writer, others: Sequence[Writer]) -> Writer | None:
    """The one other that it could be under another name: by its query, workflow or own name."""

    def likeness(other: Writer) -> tuple[bool, ...]:
        (workflow, *nodes), (its_workflow, *its_nodes) = (
            [name for path in each.chain for name in path] for each in (writer, other)
        )
        return writer.query == other.query, nodes == its_nodes, workflow == its_workflow

    best = max(map(likeness, others), default=())
    found = [each for each in others if likeness(each) == best]
    return found[0] if len(found) == 1 and any(best) else None


class Reached(NamedTuple):
    """A node that writes a table, by one of the ways in which a run comes to it."""

    chain: Chain
    key_path: KeyPath
    node: Node
    write: TableWrite


def table_writers(project: Project) -> Iterator[Reached]:
    def walk(workflow: str, callers: Chain) -> Iterator[Reached]:
        for at, node in each_node(project.workflows[workflow].nodes):
            chain = (*callers, (workflow, *map(str, at[1::3])))
            if isinstance(node.write, TableWrite):
                yield Reached(chain, ("workflows", workflow, *at), node, node.write)
            if node.subflow in project.workflows and all(node.subflow != c[0] for c in chain):
                yield from walk(node.subflow, chain)

    for name, each in project.workflows.items():
        if name in project.failure_handlers or not (
            each.referenceable and project.callers_of(name)
        ):
            yield from walk(name, ())
