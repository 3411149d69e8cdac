"""CSV and JSON under `read`: every row and value, or an error with the object and the line."""

import csv
import gzip
import io
import json
from decimal import Decimal
from random import Random

import pytest
import zstandard

from tidegate.events import exact_json

SEEDS = range(25)
WORDS = [
    *("NO", "yes", "t", "03/04/2026", "13/04/2026", "007", "1,234", "+4930123", "1e5", "0x1F"),
    *("#1001", "NULL", "NA", "nan", "1_000", "2026-02-30", "Köln", "数据", " padded ", "'", "\\"),
    *('say "hi"', "two\nlines", "cr\r\nlf", "a;b", "a\tb", "a|b", "\u2028", "\0", "1" * 45),
]
# Any mix of these fits in the 38 digits of a decimal.
NUMBERS = [
    lambda random: str(random.randint(-999, 999)),
    lambda random: str(random.randint(-(2**63), 2**63 - 1)),
    lambda random: f"{random.uniform(-999, 999):.2f}",
    lambda random: repr(random.uniform(1, 10) * 10 ** random.randint(-2, 3)),
    lambda random: f"{random.uniform(1, 9) * 10 ** random.randint(-9, 9):.3e}",
    lambda random: f"{random.randint(1, 9)}.{random.randrange(10**18):018d}",
]


@pytest.fixture
def read(bench, run):
    def read(files, sql="from v"):
        lake = bench.rt.objects.bucket()
        lake.delete([info.key for info in lake.list("in/")])
        for name, data in files.items():
            lake.put(f"in/{name}", data.encode() if isinstance(data, str) else data)
        return run({"sql": sql, "read": {"v": "in/"}})

    return read


def exact(outcome):
    assert hasattr(outcome, "output"), outcome.error
    return json.loads(exact_json.dumps(outcome.output), parse_float=Decimal)


def saved(random, name, text):
    """As some program might save it."""
    data = random.choice(["", "\ufeff"]).encode() + text.encode()
    suffix, compress = random.choice(
        [("", bytes), (".gz", gzip.compress), (".zst", zstandard.compress)]
    )
    return {name + suffix: compress(data)}


def random_table(random):
    """Cells by column. Those whose names start with n are numbers, and the others text."""
    count = random.randint(2, 12)
    table = {"n": [str(n) for n in range(count)]}
    for column in range(random.randint(1, 4)):
        makers = random.sample(NUMBERS, 2)
        numbers = [random.choice(makers)(random) for _ in range(count)]
        if random.random() < 0.5:
            table[f"n{column}"] = [random.choice([each, each, ""]) for each in numbers]
        else:
            mixed = [random.choice([each, "", *random.sample(WORDS, 3)]) for each in numbers]
            table[f"t{column}"] = [*mixed[1:], random.choice(WORDS)]
    return [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]


def csv_text(random, rows, separator):
    names = random.sample(list(rows[0]), len(rows[0]))
    ending = random.choice(["\n", "\r\n"])
    quoting = random.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    file = io.StringIO()
    writer = csv.DictWriter(
        file, names, delimiter=separator, lineterminator=ending, quoting=quoting
    )
    writer.writeheader()
    for row in rows:
        file.write(random.choice(["", "", ending]))
        writer.writerow(row)
    return file.getvalue().removesuffix(random.choice(["", ending]))


@pytest.mark.parametrize("seed", SEEDS)
def test_csv_gives_what_pythons_csv_finds(read, seed):
    random = Random(seed)
    table, files, expected = random_table(random), {}, []
    for name, rows in (("a", table[:1]), ("b", table[1:])):
        separator = random.choice(",,;\t|")
        text = csv_text(random, rows, separator)
        files |= saved(random, f"{name}.{'tsv' if separator == chr(9) else 'csv'}", text)
        expected += csv.DictReader(io.StringIO(text, newline=""), delimiter=separator)
    assert exact(read(files)) == [
        {k: (Decimal(v) if k[0] == "n" else v) if v else None for k, v in row.items()}
        for row in expected
    ]


@pytest.mark.parametrize("seed", SEEDS)
def test_json_gives_what_pythons_json_finds(read, seed):
    random = Random(seed)
    lines = []
    for row in random_table(random):
        ascii_only = random.random() < 0.5
        values = {
            key: (cell or "null") if key[0] == "n" else json.dumps(cell, ensure_ascii=ascii_only)
            for key, cell in row.items()
        }
        flat = ", ".join(f'"{key}": {value}' for key, value in values.items())
        lines.append(f'{{{flat}, "ok": {json.dumps(ascii_only)}, "parts": [{{{flat}}}]}}')
    ending = random.choice(["\n", "\r\n", "\n\n"])
    files = saved(random, "a.json", f"[{ending}{lines[0]}{ending}]")
    files |= saved(random, "b.jsonl", ending.join(lines[1:]) + random.choice(["", ending]))
    assert exact(read(files)) == [json.loads(line, parse_float=Decimal) for line in lines]


@pytest.mark.parametrize("seed", range(12))
def test_a_malformed_row_fails_with_its_key_and_line(read, seed):
    random = Random(seed)
    table = random_table(random)
    good_csv = csv_text(random, table, ",").rstrip("\r\n") + "\n"
    good_json = "".join(json.dumps(row) + "\n" for row in table)
    wide = ",".join("x" * len(table[0]))
    for name, good, bad in [
        ("a.csv", good_csv, random.choice([f"{wide},x", f"{wide},", wide[2:], f'"{wide}'])),
        ("a.jsonl", good_json, random.choice(['{"n": 1', '{"n": NaN}', "{} {}", "n"])),
    ]:
        error = read(saved(random, name, f"{good}{bad}\n")).error
        assert f"in/{name}" in error and f"line {good.count(chr(10)) + 1} " in error


@pytest.mark.parametrize(
    ("cells", "sql_type", "values"),
    [
        (["NO", "yes"], "VARCHAR", None),
        (["03/04/2026"], "VARCHAR", None),
        (["7", "007"], "VARCHAR", None),
        (["1e5", "12E3"], "VARCHAR", None),
        (["+4930123"], "VARCHAR", None),
        (["12345678901234567890123"], "VARCHAR", None),
        (["2026-01-01", "2026-01-01 05:00:00"], "VARCHAR", None),
        (["2026-01-01T05:00:00.123456789Z"], "VARCHAR", None),
        (["9007199254740993", " -5 ", ""], "BIGINT", [9007199254740993, -5, None]),
        (["5", ".5", "1e-05"], "DOUBLE", [5, Decimal("0.5"), Decimal("1e-05")]),
        (["9007199254740993", "1.5"], "DECIMAL(38,1)", [9007199254740993, Decimal("1.5")]),
        (["true", "FALSE"], "BOOLEAN", [True, False]),
        (["2026-04-03"], "DATE", None),
        (["05:00:00"], "TIME", None),
        (["2026-04-03 05:00"], "TIMESTAMP", ["2026-04-03T05:00:00Z"]),
        (["2026-04-03 05:00:00 UTC"], "TIMESTAMP WITH TIME ZONE", ["2026-04-03T05:00:00Z"]),
        (["2026-04-03T05:30:00+05:30"], "TIMESTAMP WITH TIME ZONE", ["2026-04-03T00:00:00Z"]),
    ],
)
def test_a_column_has_one_type_in_all_files_and_it_changes_no_cell(read, cells, sql_type, values):
    files = {f"{n}.csv": f"id,c\n#{n},{cell}\n" for n, cell in enumerate(cells)}
    rows = exact(read(files, "select c, typeof(c) as t from v"))
    assert rows == [{"c": value, "t": sql_type} for value in values or cells]


def test_a_late_cell_decides_the_type_too(read):
    rows = "".join(f"{n},{n}.25,{n}\n" for n in range(3000))
    outcome = read({"a.csv": f"a,b,c\n{rows}0.5,0.1234567890123456789,007"}, "describe v")
    assert [row["column_type"] for row in outcome.output] == ["DOUBLE", "DECIMAL(38,19)", "VARCHAR"]
    assert "column c is text, since it holds '007'" in outcome.log


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("\n,\na , b\n\n1,x\n  \n", [{"a": 1, "b": "x"}]),
        ("a,b\r1,x\r", [{"a": 1, "b": "x"}]),
        ("sep=;\r\na;b\r\n1;2,5\r\n", [{"a": 1, "b": "2,5"}]),
        ("a;b, net\n1.234;2\n", [{"a": "1.234", "b, net": 2}]),
        (",a,A,a,\n1,2,3,4,\n", [{"column0": 1, "a": 2, "A_1": 3, "a_2": 4, "column4": None}]),
        ("region,2025,2026\nde,1,2\n", [{"region": "de", "2025": 1, "2026": 2}]),
        ("cells,spool\n1,2\n,\n", [{"cells": 1, "spool": 2}, {"cells": None, "spool": None}]),
        ("tags\na;b\n", [{"tags": "a;b"}]),
        (f"a\n{'x' * 200_000}\n", [{"a": "x" * 200_000}]),
        ('id, name\n1, "Smith, J"\n', [{"id": 1, "name": "Smith, J"}]),
        ("a,b\n", []),
        ("", []),
    ],
    ids=range(12),
)
def test_csv_as_people_save_it(read, text, rows):
    assert exact(read({"a.csv": text}, "from v")) == rows


@pytest.mark.parametrize(
    ("name", "data", "error"),
    [
        ("a.csv", "Sales\n\na,b\n1,2\n", "starts on line 3; if it is a title"),
        ("a.csv", "Sales, March\na,b,c\n", "see line 1, and if it is a title"),
        ("a.csv", "Sales,,\na,b,c\n1,2,3\n", "line 1 names only the first column"),
        ("a.csv", "Sales\na;b\n1;2\n", "semicolons starts on line 2"),
        ("a.csv", "1,ann\n2,bob\n", "line 1 has the value 1 where a column's name should be"),
        ("a.csv", "a;b,c\n1;2,5\n", "by commas or by semicolons"),
        ("a.csv", "a;b\n1;2\n3\n", "line 3 has 1 cell, and the header on line 1 has 2"),
        ("a.csv", '{"a":1}\n{"a":2}\n', "line 1 is JSON"),
        ("a.csv", b"a\n" + b"x\n" * 9000 + b"K\xf6ln\n", "line 9002 is not UTF-8"),
        ("a.csv", "a\n1\n".encode("utf-16"), "line 1 is not UTF-8"),
        ("a.json", '[\n{"a": 1},\n{"a": }\n]', "line 3 is not JSON"),
        ("a.json", '[\n{"a": 1}\n{"a": 2}]', "line 3 is not JSON (expected , or ])"),
        ("a.json", '[\n{"a": 1},\n', "line 3 is not JSON"),
        ("a.json", b'[{\n"a": "K\xf6ln"}]', "line 2 is not JSON (it is not UTF-8)"),
        ("a.json", "[1]\n[2]\n", "line 2 is not JSON (more follows the array)"),
    ],
    ids=range(15),
)
def test_what_cannot_be_read_for_certain_fails_with_its_cause(read, name, data, error):
    outcome = read({name: data})
    assert f"in/{name}: " in outcome.error and error in outcome.error


def test_a_json_file_is_an_array_or_values_in_a_row_of_any_length(read):
    files = {
        "a.json": json.dumps([{"n": n, "pad": "é" * 999} for n in range(1200)], indent=1),
        "b.json": '{\n"n": 1\n}{"n": 2}\n{"n": 3, "pad": "03/04/2026"}',
        "c.json": " [ ] ",
    }
    rows = read(files, "select count(*) as rows, sum(n) as n, min(pad) as pad from v").output
    assert rows == [{"rows": 1203, "n": sum(range(1200)) + 6, "pad": "03/04/2026"}]
