import json

import pytest

from tidegate.events.errors import BadRecordError, PathError
from tidegate.events.paths import compile_path


def written(function, pattern, text):
    return bool(compile_path(f"$[?{function}(@, {json.dumps(pattern)})]").find([text]))


def from_the_record(function, pattern, text):
    path = compile_path(f"$[?{function}(@.text, @.pattern)]")
    return bool(path.find([{"text": text, "pattern": pattern}]))


@pytest.mark.parametrize("ask", [written, from_the_record])
@pytest.mark.parametrize(
    ("pattern", "text", "matches", "is_found"),
    [
        ("a|b", "ab", False, True),
        ("[0-9]{2,3}", "1234", False, True),
        ("a$", "a\n", False, False),
        ("^b", "a\nb", False, False),
        (".", "\r", False, False),
        ("[a&&b]+", "a&b", True, True),
        ("[a~~b]+", "a~b", True, True),
        ("[--]", "-", True, True),
        ("[^-a-]", "-", False, False),
        (r"\p{L}{1,100}", "Zoë", True, True),
        ("1", 1, False, False),
        ("", "", True, True),
    ],
)
def test_match_takes_the_whole_text_and_search_any_part(ask, pattern, text, matches, is_found):
    assert (ask("match", pattern, text), ask("search", pattern, text)) == (matches, is_found)


@pytest.mark.parametrize("ask", [written, from_the_record])
def test_a_pattern_that_would_backtrack_for_ever_gets_its_answer(ask):
    assert not ask("search", "(a+)+(a|aa)*b", "a" * 200_000)


@pytest.mark.parametrize(
    "pattern", [r"\d", "(?i)1", "1*?", "(1", "1)", "[^]", "[9-0]", "1{2,1}", r"\p{Greek}", "{"]
)
def test_an_invalid_pattern_is_refused_in_a_path_and_matches_nothing_from_a_record(pattern):
    with pytest.raises(PathError, match=r"has the pattern .*; keep to RFC 9485"):
        written("search", pattern, "1")
    assert not from_the_record("search", pattern, "1")


@pytest.mark.parametrize(
    "pattern", ["a{1001}", "(a{40}){40}", r"\p{L}{101}", "a{2,99999999999}", "(" * 33 + ")" * 33]
)
def test_a_pattern_over_the_limit_is_refused_in_a_path_and_makes_a_record_bad(pattern):
    with pytest.raises(PathError, match="; shorten it"):
        written("match", pattern, "a")
    with pytest.raises(BadRecordError, match="a pattern in the record") as refusal:
        from_the_record("match", pattern, "a")
    assert pattern not in str(refusal.value)
