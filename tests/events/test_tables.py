import pytest
from hypothesis import given
from hypothesis import strategies as st

from tidegate.events.errors import BadRecordError
from tidegate.events.exact_json import loads
from tidegate.events.paths import MISSING
from tidegate.events.tables import FILE_MAX_BYTES, Lookup, TableError, key_text, read_table

CLEAN = {"7": {"sku": "7", "name": "Tea, green"}, "b": {"sku": "b", "name": "Café"}}


@pytest.mark.parametrize(
    "text",
    [
        'sku,name\n7,"Tea, green"\nb,Café',
        '\ufeffsku,name\r\n7,"Tea, green"\r\nb,Café\r\n',
        'sku,name\r7,"Tea, green"\rb,Café\r',
        "sku;name\n7;Tea, green\nb;Café\n",
        "sep=;\nsku;name\n7;Tea, green\nb;Café\n",
        "sku\tname\n7\tTea, green\nb\tCafé\n",
        '\n\nsku , name,,\n\n7, "Tea, green",,\n,,,\nb,Café,,\nb,Café\n',
        'sku,name\n7 ,"Tea, green"\n b,Café \n',
        'name,sku\n"Tea, green",7\nCafé,b\n',
    ],
)
def test_a_csv_file_reads_the_same_however_it_was_saved(text):
    assert read_table("x.csv", text.encode(), "sku") == CLEAN


def test_the_key_column_is_the_one_named_as_the_key_or_else_the_first():
    assert list(read_table("x.csv", b"name,SKU\ntea,7\n", "sku")) == ["7"]
    assert list(read_table("x.csv", b"name,SKU\ntea,7\n", "product")) == ["tea"]


def test_json_is_an_object_of_values_or_an_array_of_rows():
    assert read_table("x.JSON", b'\xef\xbb\xbf{"7": "tea"}', "sku") == {"7": "tea"}
    assert read_table("x.json", b'[{"n": 1, "sku": 7}]', "sku") == {"7": {"n": 1, "sku": 7}}


def test_a_number_is_the_same_key_as_its_text():
    keys = loads('[7, 7.0, " 7", "007", 7.50, 9007199254740993, true, [7]]')
    expected = ["7", "7", "7", "007", "7.50", "9007199254740993", "true", None]
    assert list(map(key_text, keys)) == expected


@pytest.mark.parametrize(
    ("cell", "found", "not_found"),
    [
        ("7.0", '[7, 7.0, 7.00, 7e0, "7", "7.0"]', '["07", 70]'),
        ("7", '[7, 7.0, "7", "7.0"]', '["007", "7e0"]'),
        ("7,0", '[7, "7"]', "[70]"),
        ("7.50", '[7.5, 7.50, "7.50"]', '["7.5", 7]'),
        ("007", '["007"]', '[7, "7"]'),
        ("1,000", '["1,000", 1000, "1000"]', "[1]"),
        ("12 000", "[12000]", "[12]"),
        ("9007199254740993.0", "[9007199254740993]", "[9007199254740992]"),
    ],
)
def test_a_key_that_a_spreadsheet_wrote_as_a_decimal_is_found(cell, found, not_found):
    lookup = Lookup(read_table("x.csv", f"sku;name\n{cell};tea\n".encode(), "sku"))
    assert {lookup.get(key)["name"] for key in loads(found)} == {"tea"}
    assert {lookup.get(key) for key in loads(not_found)} == {MISSING}


def test_a_comma_is_a_decimal_point_where_any_key_shows_it_to_be():
    lookup = Lookup({"7,5": "a", "1,234": "b", "0,125": "c"})
    found = [lookup.get(key) for key in loads("[7.5, 1.234, 0.125, 1234]")]
    assert found == ["a", "b", "c", MISSING]


def test_two_spellings_of_one_number_are_told_apart_or_refused():
    lookup = Lookup({"1.1": "old", "1.10": "new"})
    assert [lookup.get(key) for key in loads('["1.1", "1.10", 1.10]')] == ["old", "new", "new"]
    with pytest.raises(BadRecordError, match=r"both 1\.1 and 1\.10"):
        lookup.get(loads("1.100"))


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("x.csv", b"", "two or more columns"),
        ("x.csv", b"Price list\nsku,name\n7,tea\n", "remove any title"),
        ("x.csv", b"sku,sku\n", "a column twice"),
        ("x.csv", b"sku,name\n7,tea\n\n7,coffee\n", 'line 4 repeats the key "7"'),
        ("x.csv", b"sku,name\n7,tea,green\n", "line 2 has a value under no column"),
        ("x.csv", b"sku,name\n,tea\n", "line 2 has no key"),
        ("x.csv", b'sku,name\n7,"tea\n8,milk\n', "check its quotes"),
        ("x.csv", b"sku,name\n7,caf\xe9\n", "line 2 is not UTF-8"),
        ("x.json", b"{", "not JSON"),
        ("x.json", b"[1]", "no table"),
    ],
)
def test_a_file_that_is_no_table_says_why(name, data, message):
    with pytest.raises(TableError, match=message):
        read_table(name, data, "sku")


def test_a_file_over_the_limit_is_refused():
    with pytest.raises(TableError, match="over 32MB"):
        read_table("x.csv", bytes(FILE_MAX_BYTES + 1), "sku")


@given(st.sampled_from(["x.csv", "x.json"]), st.text('ab,;\t"\r\n \0[]{}:1').map(str.encode))
def test_any_file_is_a_table_or_gets_our_error(name, data):
    try:
        assert isinstance(read_table(name, data, "a"), dict)
    except TableError as error:
        assert "; " in str(error)
