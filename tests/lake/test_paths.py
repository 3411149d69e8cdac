from datetime import datetime
from urllib.parse import unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tidegate.lake.paths import RESERVED_PREFIXES, UnusableError, parse_template

TIME = datetime(2026, 3, 8, 7)


@pytest.mark.parametrize(
    ("template", "value", "directory"),
    [
        ("a/{yyyy}/{MM}/{dd}/{HH}/{$.x}/", 12, "a/2026/03/08/07/12/"),
        ("/dt={yyyy}-{MM}-{dd}/k={$.x}", "a=b c/d\\e%", "dt=2026-03-08/k=a%3Db%20c%2Fd%5Ce%25/"),
        ("a/{$.x}/", "..", "a/%2E%2E/"),
        ("a/{$.x}/", "../../y", "a/..%2F..%2Fy/"),
        ("a/{$.x}/", "数据\n\0", "a/数据%0A%00/"),
        ("{$.x}/", ".tmp", "%2Etmp/"),
        ("{$.x}/", "_manifests", "%5Fmanifests/"),
    ],
)
def test_directories(template, value, directory):
    assert parse_template(template).directory(TIME, [value]) == directory


@pytest.mark.parametrize(
    ("template", "advice"),
    [
        ("{yyyy}/{mm}/", "letter case"),
        ("a/{yyyy/", "brace"),
        ("a//b", "//"),
        ("{$.a[*]}", "name one"),
    ],
)
def test_mistakes(template, advice):
    with pytest.raises(ValueError, match=advice):
        parse_template(template)


@given(st.text(min_size=1, max_size=20) | st.text("./%2E", min_size=1, max_size=6))
def test_a_value_is_one_part_and_can_be_read_back(value):
    directory = parse_template("{$.x}/b/").directory(TIME, [value])
    first, *rest = directory.split("/")
    assert (unquote(first), rest) == (value, ["b", ""])
    assert first.strip(".") and not directory.startswith(RESERVED_PREFIXES)


@given(st.lists(st.sampled_from([*"{}/.$[]'a0%\\", "{yyyy}", "{HH}", "{$.x}", "{0}"])).map("".join))
def test_any_template_is_refused_or_gives_a_plain_directory(text):
    try:
        template = parse_template(text)
    except ValueError as error:
        assert "; " in str(error) or isinstance(error, UnusableError)
    else:
        *parts, last = template.directory(TIME, ["v"] * len(template.lookups)).split("/")
        assert last == "" and not {"", ".", ".."} & set(parts)
