"""What all the phases of an erase share within one invocation."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from tidegate.events import exact_json
from tidegate.lake.formats import sink_memory_bytes
from tidegate.lake.iceberg.keys import Keys
from tidegate.lake.schema.admission import Inference
from tidegate.lake.schema.declarations import leaf, struct_field
from tidegate.lake.schema.fields import TEXT, Field, Schema, changes, pack, with_members
from tidegate.lake.schema.inference import Record
from tidegate.project.sinks import Sink
from tidegate.repair.erase.columns import filled, unpacked
from tidegate.repair.erase.events import TIME_COLUMN, Given, Reader
from tidegate.repair.erase.matcher import Matcher, Verdict
from tidegate.repair.erase.plan import Counts, ErasePlan, Place, Unjudged
from tidegate.repair.turns import Turn
from tidegate.sinks import catalog, schemas


class Erasure:
    def __init__(self, turn: Turn, plan: ErasePlan, matcher: Matcher) -> None:
        self.turn, self.plan, self.matcher, self.rt = turn, plan, matcher, turn.rt
        self.database, self.named = matcher.database, matcher.named
        self.target = f"sink:{plan.sink}"
        self.memory_bytes = sink_memory_bytes(self.rt.project.runtime)
        # As a view gives them. A table that has yet to be made will have its time.
        times = {TIME_COLUMN: leaf("TIMESTAMPTZ")} if plan.table and plan.sink else {}
        self.table_columns = self.named.schema(Schema(struct_field(times))).root
        # While it seeks a column among unpublished records, they are observed and none matches.
        self.is_seeking = False
        self._key_files: set[str] = set()
        self.database.execute("CREATE TEMP TABLE erased_keys (hash VARCHAR)")
        self.load_keys([f"keys-{number}" for number in range(plan.key_files)])

    @cached_property
    def sink(self) -> Sink:
        return Sink.model_validate(exact_json.loads(self.plan.settings))

    @property
    def is_keyed(self) -> bool:
        return bool(self.plan.sink and self.sink.key)

    @property
    def only_reads(self) -> bool:
        return self.turn.report.dry_run or self.is_seeking

    @cached_property
    def pipes(self) -> list[str]:
        """Also those that fed the sink earlier."""
        earlier = catalog.writer_state(self.rt, self.plan.sink).backlogs
        return sorted({*self.rt.project.pipes_into(self.plan.sink), *earlier})

    def pipes_left(self) -> Iterator[tuple[str, str]]:
        """For a phase whose cursor is `PIPE AFTER`: each with where to go on in it."""
        current, _, after = self.plan.after.partition(" ")
        return ((pipe, after * (pipe == current)) for pipe in self.pipes if pipe >= current)

    def reader(self, pipe: str) -> Reader:
        return Reader(self.rt.project, pipe, self.sink, self.named, self.directories)

    @property
    def schema(self) -> Schema:
        """Of the columns that the condition names. The published rows' types come first."""
        schema = unpacked(self.plan.published)
        directories = {name: Field(TEXT, name) for name in self.plan.directories}
        others = Field(members=directories), unpacked(self.plan.unpublished).root
        root = with_members(schema.root, schema.root.parts)
        for each in (self.table_columns, *others):
            root = filled(root, each)
        return replace(schema, root=root)

    @property
    def directories(self) -> list[str]:
        published = filled(unpacked(self.plan.published).root, self.table_columns)
        taken = {each.name.lower() for each in published.parts.values()}
        return [name for name in self.plan.directories if name.lower() not in taken]

    def begin_survey(self) -> None:
        """What has been found is void if a column's type has changed since."""
        plan, schema = self.plan, self.schema
        self.matcher.require_bound(schema)
        is_alike = plan.surveyed and plan.surveyed_directories == self.directories
        if not is_alike or any(changes(unpacked(plan.surveyed), schema)):
            plan.surveyed, plan.surveyed_directories = pack(schema), self.directories
            plan.surveyed_until = ""
            plan.survey += 1
            if not self.turn.state.is_final:
                plan.counts = Counts()

    def judge(self, given: Sequence[Given], *, newest_first: bool = False) -> list[Verdict]:
        """Of records that are not published rows.

        With `newest_first`, a change that removed a matching row takes its key's earlier changes
        with it, which would otherwise bring that row back into a new table.
        """
        owners = [n for n, each in enumerate(given) for _ in each.rows]
        rows = self.named.records([row for each in given for row in each.rows])
        verdicts: list[Verdict] = [False if each.is_readable else None for each in given]
        if self.is_seeking:
            inference = Inference(unpacked(self.plan.unpublished))
            inference.take(rows)
            self.plan.unpublished = pack(inference.schema)
            return [False] * len(given)
        for owner, verdict in zip(owners, self.matcher.verdicts(rows, self.schema), strict=True):
            if verdict is not False and not verdicts[owner]:
                verdicts[owner] = verdict
        if self.is_keyed and (self._key_files or any(verdicts)):
            self._judge_keys(given, verdicts, newest_first)
        return verdicts

    def _judge_keys(self, given: Sequence[Given], verdicts: list[Verdict], follows: bool) -> None:
        keys = [set(map(self.hash_of, each.keys)) for each in given]
        erased, removed = self.erased_among(set().union(*keys)), set[str]()
        for n, own in enumerate(keys):
            if verdicts[n] and follows:
                removed.update(map(self.hash_of, given[n].removed))
            if not (erased.isdisjoint(own) and removed.isdisjoint(own)):
                verdicts[n] = True
        self.add_keys(removed - erased)

    def hash_of(self, key: Record) -> str:
        return self._keys.hash_of(key)

    @cached_property
    def _keys(self) -> Keys:
        return Keys(schemas.load(self.rt, self.plan.sink) or Schema(), self.sink.key)

    def add_keys(self, hashes: Collection[str]) -> None:
        """To the erased ones, from the next commit on."""
        if hashes:
            name = f"keys-{self.plan.key_files}"
            self.rt.objects.state.put(self.turn.prefix + name, "\n".join([*hashes, ""]).encode())
            self.plan.key_files += 1
            self.load_keys([name])

    def load_keys(self, files: Sequence[str]) -> None:
        """Each work file has a line for each hash. There may be too many for memory."""
        for name in sorted(set(files) - self._key_files):
            with self.scratch() as folder:
                self.rt.objects.state.download(self.turn.prefix + name, folder / "keys")
                self.database.execute(
                    "INSERT INTO erased_keys FROM read_csv(?, columns = {hash: VARCHAR}, "
                    "header = false, auto_detect = false, hive_partitioning = false)",
                    [str(folder / "keys")],
                )
            self._key_files.add(name)

    def erased_among(self, hashes: Iterable[str]) -> set[str]:
        query = "FROM erased_keys WHERE hash IN (SELECT unnest(string_split(?, ' ')))"
        return {each for (each,) in self.database.execute(query, [" ".join(hashes)]).fetchall()}

    def leave(self, place: Place, pipe: str, amount: int, until_ms: int = 0) -> None:
        """For `remaining`."""
        if amount:
            left = self.plan.unjudged.setdefault(place, {}).setdefault(pipe, Unjudged())
            left.amount, left.until_ms = left.amount + amount, max(left.until_ms, until_ms)

    def work_prefix(self, kind: str) -> str:
        """For what the current survey has found."""
        return f"{self.turn.prefix}{self.plan.survey}/{kind}/"

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        with TemporaryDirectory(dir=self.matcher.folder) as folder:
            yield Path(folder)
