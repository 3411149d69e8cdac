"""Small records whose fields drift, and what it means for a row to hold one exactly."""

import json
import re
from decimal import Decimal

from tests.lake.drift import is_blank, parse
from tidegate.times import MINUTE_MS, iso

# Each field's values, in stages. Most stages need a wider type than the one before.
_STAGES = {
    "amount": ([5, -17], [9.49, 0.25], [2**53 + 1], [0.1 + 0.2], [2**64 + 1], ["N/A"]),
    "code": ([7, 404], ["N/A", True]),
    "tags": ([[]], [[1, 2], [None, 3]], [[2.5]], [["x", 4]]),
    "meta": ([{}, {"a": None}], [{"a": 1}], [{"a": 1.5, "b": {"c": []}}], [{"b": {"c": [1]}}], [3]),
    "items": ([[{"q": 1}]], [[{"q": 0.5}, {"Q": "x"}]], [[{"q": {"of": 2}}]]),
    "id": ([1], [1.5]),
    "Id": ([None], ["one"]),
}
_LONG_KEY_BYTES = 4500


class Records:
    def __init__(self, random, clock, ages_minutes=(0,) * 7 + (70,), large_chance=0.3):
        self._random, self._clock, self._ages_minutes = random, clock, ages_minutes
        # Each rewrite costs time, so a seed has only some of the fields.
        others = random.sample(["code", "tags", "meta", "items", "id Id"], 2)
        self._stages = dict.fromkeys(["amount", *" ".join(others).split()], 0)
        # A schema with this key is too large for its table item, and gets a blob.
        is_large = random.random() < large_chance
        self._always = {random.randbytes(_LONG_KEY_BYTES).hex(): 1} if is_large else {}
        self.sent = {}  # by `n`, with exact numbers

    def make(self, origin):
        random = self._random
        age_ms = random.choice(self._ages_minutes) * MINUTE_MS
        record = {"n": len(self.sent), "origin": origin, "at": iso(self._clock.now_ms() - age_ms)}
        for key in random.sample(list(self._stages), len(self._stages)):
            if random.random() < 0.8:
                record[key] = self._value(key)
        record |= self._always
        self.sent[record["n"]] = parse(json.dumps(record))
        return record

    def value(self, record):
        return record

    def body(self, record, delivery):
        return json.dumps(record | {"delivery": delivery})

    def _value(self, key):
        random, stages = self._random, _STAGES[key]
        if self._stages[key] + 1 < len(stages) and random.random() < 0.04 * len(stages):
            self._stages[key] += 1
            return random.choice(stages[self._stages[key]])
        return random.choice(random.choice(stages[: self._stages[key] + 1]))


def key_of(column):
    """Of two keys that differ by case, the later has a numbered column."""
    return re.sub(r"_[0-9]+$", "", column)


def holds(cell, sent):
    """A wider type may show a number or a boolean as text, and a blank as null."""
    if is_blank(sent):
        return is_blank(cell)
    if isinstance(sent, dict):
        if not isinstance(cell, dict):
            return False
        found = {key_of(name): each for name, each in cell.items()}
        return all(holds(found.get(key), sent.get(key)) for key in {*found, *sent})
    if isinstance(sent, list):
        return isinstance(cell, list) and len(cell) == len(sent) and all(map(holds, cell, sent))
    if isinstance(cell, str):
        return cell == _as_text(sent)
    return cell == sent and isinstance(cell, bool) == isinstance(sent, bool)


def fits(value, sql_type):
    """Whether one of the types in `world.TYPES` takes the value without rounding it."""
    if is_blank(value) or sql_type in ("varchar", "varchar[]", "json"):
        return True
    if isinstance(value, str | bool):
        return False
    if sql_type == "double":
        return as_double(value) == value
    if sql_type == "bigint":
        return value == int(value) and abs(value) < 2**63
    return -Decimal(value).as_tuple().exponent <= int(sql_type[:-1].partition(",")[2])


def as_double(number):
    return Decimal(repr(float(number)))


def _as_text(value):
    if isinstance(value, str | bool):
        return value if isinstance(value, str) else json.dumps(value)
    text = f"{Decimal(value):f}"
    return text.rstrip("0").rstrip(".") if "." in text else text
