"""A keyed table that follows a database's, in a process that is killed again and again."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import zip_longest
from operator import ne

from pyiceberg.table import StaticTable

from tests.integration.brokers.harness import SECRETS
from tests.integration.brokers.servers.common import wait_for
from tests.support.bench import run_cli
from tests.support.outside import REPOSITORY

_PROJECT = """
name: shop
pipes:
  feed:
    source: {{{source}, batch: {{count: 37, interval: 0s}}}}
    to: [{{sink: orders}}]
sinks:
  orders: {{table: orders, key: [{key}], columns: {columns}, roll: {{window: 1m}}}}
"""


class Mirror:
    def __init__(self, root, source, key, write, selected, columns="{}"):
        """`write` changes the database a little, and `selected` gives its rows."""
        self._root, self._key, self._write, self._selected = root, key, write, selected
        self._since_s, self._process = time.time(), None
        text = _PROJECT.format(source=source, key=", ".join(key), columns=columns)
        (root / "tidegate.yaml").write_text(text)

    def start(self):
        program = "tests.integration.brokers.hurried_dev"
        with (self._root / "output").open("ab") as output:
            self._process = subprocess.Popen(
                [sys.executable, "-m", program, self._root, str(self._since_s)],
                cwd=REPOSITORY,
                env=os.environ | SECRETS,
                stdout=output,
                stderr=output,
            )

    def close(self):
        if self._process:
            self._process.kill()
            self._process.wait()
            print(self._output)

    def write_for(self, commits):
        """Until the table has had that many more."""
        wanted = self._commits() + commits
        self._write_until("commits", lambda: self._commits() >= wanted)

    def crash(self, moment=None):
        """Just `before` or just `after` the catalog takes a commit; by default, wherever it is."""
        if moment:
            (self._root / f"stall-{moment}").touch()
            self._write_until("a commit to stall", (self._root / "stalled").exists)
        self._process.kill()
        self._process.wait()
        for flag in self._root.glob("stall*"):
            flag.unlink()
        self._write()
        self.start()

    def crash_at_each_moment(self):
        for moment in ("before", "after", None):
            self.write_for(commits=1)
            self.crash(moment)

    def assert_catches_up(self):
        expected = self._in_order(self._selected())
        assert expected
        with suppress(AssertionError):
            wait_for("the table", lambda: self._is_running() and self._rows() == expected)
        rows = self._rows()
        assert rows == expected, next(pair for pair in zip_longest(rows, expected) if ne(*pair))
        assert "Traceback" not in self._output
        assert self._cli("failures", "feed") == []

    def operations(self):
        return {each.summary.operation.value for each in self._table().snapshots()}

    @property
    def _output(self):
        return (self._root / "output").read_text()

    def _is_running(self):
        assert self._process.poll() is None, self._output
        return True

    def _write_until(self, what, condition):
        wait_for(what, lambda: (self._is_running() and condition()) or self._write())

    def _cli(self, *arguments):
        printed = run_cli("-C", self._root, *arguments, "--json")
        assert printed.code == 0, printed.err
        return printed.json

    def _table(self):
        listed = self._cli("tables")
        return StaticTable.from_metadata(listed[0]["metadata_location"]) if listed else None

    def _commits(self):
        return table.metadata.last_sequence_number if (table := self._table()) else 0

    def _rows(self):
        return self._in_order(self._table().scan().to_arrow().drop("_time").to_pylist())

    def _in_order(self, rows):
        return sorted(rows, key=lambda row: [row[name] for name in self._key])


class Orders:
    """A table in MySQL, and seeded statements that change it."""

    _SIZE = 800
    _NAMES = ("region", "n", "amount", "note", "seen")
    # MySQL takes the first two for one key, so a change of case is a change of key only to us.
    _REGIONS = ("north", "North", "Zürich", "東京")

    def __init__(self, database, key, random):
        self._database, self._random = database, random
        database.run(f"""create table shop.orders (
            region varchar(9) not null, n int not null, amount decimal(12,2), note text,
            seen datetime(6), primary key ({", ".join(key)})
        ) charset utf8mb4""")
        self.fill()

    def fill(self):
        rows = ", ".join(map(self._row, range(self._SIZE)))
        self._database.run(f"replace shop.orders values {rows}")

    def truncate(self):
        """In the midst of other changes."""
        self.write()
        self._database.run("truncate shop.orders")
        self.write()

    def write(self):
        some = [self._statement() for _ in range(6)]
        end = self._random.choice(["commit", "commit", "rollback"])
        self._database.run(*some[:3], "begin", *some[3:], end)

    def selected(self):
        rows = self._database.run("select * from shop.orders")
        return [dict(zip(self._NAMES, row, strict=True)) for row in rows]

    def _row(self, n):
        random = self._random
        amount = Decimal(random.randrange(-(10**11), 10**11)).scaleb(-2)
        note = random.choice(["null", "''", f"'{random.random()} 🌊'"])
        seen = datetime(1960, 1, 1) + timedelta(days=30_000 * random.random())
        return f"('{random.choice(self._REGIONS)}', {n}, {amount}, {note}, '{seen}')"

    def _statement(self):
        one, other = (self._random.randrange(self._SIZE) for _ in range(2))
        some, region = f"n between {one} and {one + 4}", self._random.choice(self._REGIONS)
        return self._random.choice(
            [
                f"insert ignore shop.orders values {self._row(one)}, {self._row(other)}",
                f"replace shop.orders values {self._row(one)}, {self._row(other)}",
                f"update shop.orders set amount = {other}.25, note = null where {some}",
                f"delete from shop.orders where n in ({one}, {other})",
                f"update ignore shop.orders set n = {other} where n = {one}",
                f"update ignore shop.orders set region = '{region}' where {some}",
                # Each row takes the key that another has just left.
                f"update ignore shop.orders set n = n + 1 where {some} order by n desc",
            ]
        )


def assert_follows(mirror, orders):
    """A truncate would hide what went wrong before it, so they are compared then too."""
    mirror.start()
    mirror.crash("after")  # as it makes the table
    mirror.crash_at_each_moment()
    mirror.assert_catches_up()
    orders.truncate()
    mirror.crash("after")
    mirror.assert_catches_up()
    orders.fill()
    mirror.crash("before")
    mirror.write_for(commits=2)
    mirror.assert_catches_up()
    assert {"overwrite", "replace"} <= mirror.operations()
