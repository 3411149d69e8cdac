"""What a table must hold, in plain Python. A model also makes the messages, for `sources`.

A row is known by its `n`. `check_commit` gets the rows before and after a commit of records.
"""

import json
from collections import Counter
from contextlib import suppress

from tests.lake.drift import parse
from tests.simulation.lake.records import Records, holds, key_of
from tests.simulation.sources import MessageQueue, Topic

# A few are late for their period, or for a day that is over.
_AGES_MINUTES = (0,) * 10 + (70, 26 * 60)


class Model:
    has_delayed = False  # messages that no source has yet

    def __init__(self, rt, random, variant, reached):
        """`rt` has no faults."""
        self._rt, self._random, self._variant, self._reached = rt, random, variant, reached
        self.sent = {}  # by `n`
        self.messages = Counter()  # by pipe
        self.added, self.deleted = {}, set()  # by the other tool: its rows, and any row's `n`

    def check_row(self, row, where):
        sent = self.added.get(row["n"]) or self.sent[row["n"]]
        row, sent = ({k: v for k, v in each.items() if k != "_time"} for each in (row, sent))
        assert holds(_revived(row, sent), sent), f"a value has changed in {where}: {row} {sent}"

    def on_added(self, row):
        self.added[row["n"]] = row


class Appended(Model):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._records = Records(self._random, self._rt.clock, _AGES_MINUTES, large_chance=0)
        self.sent = self._records.sent

    def sources(self):
        return [Topic("topic", self, self._random), MessageQueue("queue", self, self._random)]

    def make(self, origin):
        self.messages[origin.partition("-")[0]] += 1
        return self._next(origin)

    def value(self, message):
        return message

    def body(self, message, delivery):
        return json.dumps(message)

    def check_commit(self, before, after):
        assert before.keys() <= after.keys(), f"rows are dropped: {before.keys() - after.keys()}"
        assert not after.keys() & self.deleted, "a row that another tool deleted is repeated"

    def expected(self, invalid):
        """Each `n`, once all has been delivered but the records that `invalid` counts."""
        assert max(invalid.values(), default=1) == 1, "an invalid record is repeated"
        return {*self.sent, *self.added} - self.deleted - set(invalid)

    def _next(self, origin):
        return self._records.make(origin)


def _revived(cell, sent):
    """A table has no JSON type, and keeps such a value as its text."""
    if isinstance(cell, dict) and isinstance(sent, dict):
        return {name: _revived(each, sent.get(key_of(name))) for name, each in cell.items()}
    if isinstance(cell, list) and isinstance(sent, list) and len(cell) == len(sent):
        return list(map(_revived, cell, sent))
    if isinstance(cell, str) and not holds(cell, sent):
        with suppress(ValueError):
            return parse(cell)
    return cell
