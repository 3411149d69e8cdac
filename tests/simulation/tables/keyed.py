"""The models of keyed tables. Each message has a rank, and a key's highest one stands."""

from collections import Counter
from itertools import count
from typing import NamedTuple

from tests.intake.debezium.messages import POSTGRES, message
from tests.lake.drift import parse
from tests.simulation.sources import PARTITIONS, Tombstone, Topic
from tests.simulation.tables.models import Appended

_KEYS = 8
# These widen the key's column. They are never removed, so each invalid message has a row.
_ODD_KEYS = (2.5, "x")
_NOT_CARRIED = "__debezium_unavailable_value"
_EVERY_KEY = None


class Removal(NamedTuple):
    rank: tuple
    key: str | None
    n: int | None = None  # of the row that it moves to another key


class Keyed(Appended):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._ranks, self._removals = {}, []
        self._copies = Counter()  # how often each row has been sent
        self._lowest = {}  # by key: a rank that the table is known to have reached
        self._odd_chance = self._random.choice([0, 0, 0.06])

    def check_commit(self, before, after):
        keys = Counter(str(self._key(n)) for n in after)
        assert max(keys.values(), default=1) == 1, f"a key is repeated: {keys.most_common(1)}"
        for n in before.keys() - after.keys():
            if n in self.added and any(each.key is _EVERY_KEY for each in self._removals):
                self.deleted.add(n)  # by a truncate, which may have been on its way already
            elif str(key := self._key(n)) not in keys:
                ranks = [each.rank for each in self._removals_after(n)]
                assert ranks, f"row {n} is dropped, and nothing removes its key"
                self._lowest[key] = min(ranks)
                self._reached["a row is removed"] += 1
        for n in after.keys() - before.keys():
            key, rank = self._key(n), self._ranks[n]
            assert rank >= self._lowest.get(key, rank), f"row {n} has undone a newer change"
            self._lowest[key] = rank
            self.deleted.discard(n)  # it has been sent again

    def expected(self, invalid):
        refused = {n for n in invalid if invalid[n] == self._copies[n]}
        rows = sorted(self._ranks.keys() - refused, key=self._ranks.get)
        newest = {self._key(n): n for n in rows}.values()
        return {
            n
            for n in newest
            if n not in self.deleted and all(each.n in refused for each in self._removals_after(n))
        }

    def on_added(self, row):
        super().on_added(row)
        self._ranks[row["n"]] = max((each.rank for each in self._removals), default=())

    def _key(self, n):
        return (self.added.get(n) or self.sent[n])["k"]

    def _removals_after(self, n):
        keys, rank = (self._key(n), _EVERY_KEY), self._ranks[n]
        return [each for each in self._removals if each.key in keys and each.rank > rank]

    def _row(self, rank, **fields):
        row = self._records.make("topic") | fields
        self.sent[row["n"]] |= {
            name: parse(f"{v}") if v == 2.5 else v for name, v in fields.items()
        }
        self._ranks[row["n"]] = rank
        return row


class Upserts(Keyed):
    """A key keeps to one partition. A tombstone removes all before it, whatever their versions."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._places, self._tombstones = count(), Counter()

    def sources(self):
        return [Topic("topic", self, self._random)]

    def _next(self, origin):
        random, partition, place = self._random, int(origin[-1]), next(self._places)
        key, choice = random.randrange(partition, _KEYS, PARTITIONS), random.random()
        if choice < 0.15:
            self._tombstones[key] += 1
            self._removals.append(Removal((self._tombstones[key], -1, place), key))
            return Tombstone(key)
        if choice > 1 - self._odd_chance:
            key = _ODD_KEYS[partition]
        version = place // 6 + random.randrange(4) if self._variant.has_version else 0
        rank = self._tombstones[key], version, place
        if choice < 0.27:
            self._removals.append(Removal(rank, key))
            return {"k": key, "v": version, "gone": True}
        row = self._row(rank, k=key, v=version)
        self._copies[row["n"]] += 1
        return row


class Changes(Keyed):
    """A database's table, through Debezium. Most updates do not carry the column `large`."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._positions = count(1)
        self._source = {}  # the database: the `n` of each key's row
        self._delayed, self._produced = [], []
        self._earlier = {}  # for a change that does not carry `large`, the `n` of the row before
        # Rows whose `large` may be lost: a delete and an insert moved it, perhaps in two commits.
        self._may_lack = set()

    def sources(self):
        partitions = 1 if self._variant.is_orderly else PARTITIONS
        return [Topic("topic", self, self._random, partitions)]

    @property
    def has_delayed(self):
        return bool(self._delayed)

    def check_row(self, row, where):
        n = row["n"]
        if n in self._earlier and row.get("large") != self.sent[n]["large"]:
            self._check_stale(n, row.get("large"), where)
            row = row | {"large": self.sent[n]["large"]}
        super().check_row(row, where)

    def check_commit(self, before, after):
        super().check_commit(before, after)
        for n in after.keys() & before.keys():
            was, now = before[n].get("large"), after[n].get("large")
            assert now == was or now == self.sent[n]["large"], f"row {n} has lost its value"
        for n in (after.keys() - before.keys()) & self._earlier.keys():
            if earlier := before.get(self._earlier[n]):
                kept = earlier.get("large"), self.sent[n]["large"]
                is_kept = after[n].get("large") in kept or n in self._may_lack
                assert is_kept, f"row {n} has not kept its unchanged value"
                self._reached["an unchanged value is kept"] += 1

    def _check_stale(self, n, value, where):
        """Out of order, the change that set it may come too late. It is then an older one."""
        if value is None:
            is_allowed = n in self._may_lack or not self._variant.is_orderly
        else:
            is_allowed = not self._variant.is_orderly and int(value[1:]) < n
        assert is_allowed, f"row {n} has the unchanged value {value} in {where}"
        self._reached[f"an unchanged value is {'stale' if value else 'null'}"] += 1

    def _next(self, origin):
        random, is_orderly = self._random, self._variant.is_orderly
        if self._produced and not self._delayed and random.random() < 0.08:
            # After a restart, Debezium sends its last changes again.
            self._delayed += self._produced[-random.randint(1, 4) :]
            self._reached["changes are sent again"] += 1
        if not self._delayed or (not is_orderly and random.random() < 0.45):
            self._change()
        made = self._delayed.pop(0 if is_orderly else random.choice([0, -1, -1]))
        if made not in self._produced:
            self._produced.append(made)
        if made["after"]:
            self._copies[made["after"]["n"]] += 1
        return made

    def _change(self):
        random, rank = self._random, (next(self._positions),)
        key, choice = random.randrange(_KEYS), random.random()
        free = [each for each in range(_KEYS) if each not in self._source]
        if choice < 0.04:
            self._source.clear()
            self._removals.append(Removal(rank, _EVERY_KEY))
            self._log("t", rank)
        elif key not in self._source:
            self._log("c", rank, after=self._put(rank, key))
        elif choice < 0.2:
            del self._source[key]
            self._removals.append(Removal(rank, key))
            self._log("d", rank, {"k": key})
        elif choice < 0.5 and free:
            self._move(rank, key, random.choice(free))
        else:
            self._log("u", rank, after=self._put(rank, key, self._source[key]))

    def _move(self, rank, key, new_key):
        """As one update, like the `mysql` source, or as Debezium's delete and insert."""
        row = self._put(rank, new_key, self._source.pop(key))
        if self._random.random() < 0.6:
            self._removals.append(Removal(rank, key, row["n"]))
            self._log("u", rank, {"k": key}, row)
        else:
            self._removals.append(Removal(rank, key))
            self._may_lack.add(row["n"])
            self._log("d", rank, {"k": key})
            self._log("c", rank, after=row)

    def _put(self, rank, key, earlier=None):
        row = self._row(rank, k=key, large=f"L{len(self.sent)}")
        n = self._source[key] = row["n"]
        if earlier is None or self._random.random() < 0.3:
            return row
        self._earlier[n], self.sent[n]["large"] = earlier, self.sent[earlier]["large"]
        if earlier in self._may_lack:
            self._may_lack.add(n)
        return row | {"large": _NOT_CARRIED}

    def _log(self, operation, rank, before=None, after=None):
        self._delayed.append(message(operation, before, after, POSTGRES | {"lsn": rank[0]}))
