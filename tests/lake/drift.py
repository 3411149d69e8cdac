"""Makes drifting, nested records, and says in plain Python which rows they must give."""

import json
from decimal import Decimal

NUMBERS = (
    ("0", "5", "-17", "123456"),
    ("9.49", "1.10", "5.0", "-0.25", "1e3", "2.5E-7", "0.30000000000000004"),
    ("9007199254740993", "9007199254740992", "-9223372036854775808"),
    ("18446744073709551617", "0.12345678901234567891", "1e60", "1" * 45),
)
SCALARS = (*NUMBERS, ('"N/A"', '"5"', '""', '"数据"', '"2026-01-01"'), ("true", "false"))
BLANKS = ("null", "{}", "[]", "[null]", '{"id":null}', "[{}]", "[[]]")
KEYS = ("id", "Id", "ID", "id_1", "a", "b", "c", "a.b", "it's", "")


class Maker:
    """Makes one field's JSON. Its habit changes now and then, and those of its members with it."""

    def __init__(self, random, depth):
        self._random, self._depth = random, depth
        self._blank_chance = random.choice([0.1, 0.1, 0.6, 1])
        self._change()

    def _change(self):
        random = self._random
        self._habit = random.choice([*SCALARS, NUMBERS[0], *["object", "array"] * self._depth])
        if self._habit == "array":
            self._item = Maker(random, self._depth - 1)
        if self._habit == "object":
            self._members = members(random, self._depth - 1, 3)

    def __call__(self):
        random = self._random
        if random.random() < 0.04:
            self._change()
        if self._habit in NUMBERS and random.random() < 0.1:
            self._habit = random.choice(NUMBERS[:3])
        if random.random() < self._blank_chance:
            self._blank_chance *= 0.9
            return random.choice(BLANKS)
        if self._habit == "array":
            return f"[{','.join(self._item() for _ in range(random.randrange(3)))}]"
        if self._habit == "object":
            return f"{{{','.join(pairs(random, self._members))}}}"
        return random.choice(self._habit)


def members(random, depth, count):
    return {key: Maker(random, depth) for key in random.sample(KEYS, count)}


def pairs(random, makers):
    keys = random.sample(list(makers), random.randint(0, len(makers)))
    return [f"{json.dumps(key)}:{makers[key]()}" for key in keys]


def drifting_lines(random, count):
    makers = members(random, 3, 6)
    return ["{" + ",".join([f'"n":{n}', *pairs(random, makers)]) + "}" for n in range(count)]


def parse(text):
    return json.loads(text, parse_float=Decimal)


def is_blank(value):
    if isinstance(value, dict | list):
        return all(map(is_blank, value.values() if isinstance(value, dict) else value))
    return value is None


def without_nulls(value):
    if isinstance(value, dict):
        return {key: without_nulls(each) for key, each in value.items() if each is not None}
    return list(map(without_nulls, value)) if isinstance(value, list) else value


def expected_rows(lines):
    """Without their null members."""
    return without_nulls(_struct(list(map(parse, lines))))


def _column(values):
    """What all the values of one field become."""
    kinds = {Decimal if type(v) is int else type(v) for v in values if not is_blank(v)}
    if kinds == {dict}:
        return _struct([value if isinstance(value, dict) else None for value in values])
    if kinds == {list}:
        items = iter(_column([each for v in values if isinstance(v, list) for each in v]))
        return [[next(items) for _ in v] if isinstance(v, list) else None for v in values]
    if kinds & {dict, list}:
        return values
    scalars = [None if is_blank(value) else value for value in values]
    numbers = [value for value in scalars if value is not None]
    if len(kinds) <= 1 and (kinds != {Decimal} or _share_a_type(numbers)):
        return scalars
    return [value if value is None or isinstance(value, str) else _text(value) for value in scalars]


def _struct(objects):
    rows, taken = [None if each is None else {} for each in objects], set()
    for key in dict.fromkeys(key for each in objects for key in each or ()):
        names = (f"{key or '_'}_{copy}" if copy else key or "_" for copy in range(99))
        name = next(name for name in names if name.lower() not in taken)
        taken.add(name.lower())
        for row, value in zip(rows, _column([(o or {}).get(key) for o in objects]), strict=True):
            if row is not None:
                row[name] = value
    return rows


def _share_a_type(numbers):
    def fits_double(number):
        if type(number) is int:
            return abs(number) <= 2**53
        return Decimal(repr(float(number))) == number

    whole = max(max(Decimal(number).adjusted() + 1, 1) for number in numbers)
    scale = max(max(-Decimal(number).as_tuple().exponent, 0) for number in numbers)
    return all(map(fits_double, numbers)) or whole + scale <= 38


def _text(value):
    if isinstance(value, bool):
        return json.dumps(value)
    plain = f"{Decimal(value):f}"
    return "1e+60" if value == 10**60 else plain.rstrip("0").rstrip(".") if "." in plain else plain
