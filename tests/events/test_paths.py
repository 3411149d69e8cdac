import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.events.values import json_values
from tidegate.events.errors import BadRecordError, PathError
from tidegate.events.exact_json import dumps, loads
from tidegate.events.paths import MISSING, compile_path
from tidegate.events.templates import compile_shape


@pytest.mark.parametrize(
    ("path", "document", "found"),
    [
        ("$.detail-type", '{"detail-type":1}', "[1]"),
        ("$..detail-type", '{"a":{"detail-type":1}}', "[1]"),
        ("$.数据", '{"数据":1}', "[1]"),
        (r"""$['a\'b"']["\u00e9\n"]""", r'{"a\u0027b\"":{"é\n":1}}', "[1]"),
        ("$.a[-1]", '{"a":[1,2]}', "[2]"),
        ("$.a[-3]", '{"a":[1,2]}', "[]"),
        ("$.a[0]", '{"a":"text"}', "[]"),
        ("$.a[0]", '{"a":{"0":1}}', "[]"),
        ("$.a", '{"a":null}', "[null]"),
        ("$.a[*].b", '{"a":[{"b":1},{},{"b":2}]}', "[1,2]"),
        ("$.a[0:2]", '{"a":"text"}', "[]"),
        ("$[?@]", '[0,false,null,""]', '[0,false,null,""]'),
        ("$[?@==9007199254740993]", "[9007199254740992,9007199254740993]", "[9007199254740993]"),
        ("$[?@.a==@.b]", '[{"a":[1],"b":[true]}]', "[]"),
        ("$[?@.a[?$.x]].a", '{"x":1,"y":{"a":[1]}}', "[[1]]"),
        ("$[?count(@)==1]", "[7]", "[7]"),
    ],
)
def test_a_path_finds(path, document, found):
    assert dumps(compile_path(path).find(loads(document))).decode() == found


def test_only_names_and_indexes_are_singular():
    plain, wild = compile_path("$.a['b c'][-1]"), compile_path("$.a[*]")
    assert (plain.singular, plain.steps, plain.get({})) == (True, ("a", "b c", -1), MISSING)
    assert (wild.singular, wild.steps, wild.get({"a": []})) == (False, None, MISSING)
    assert wild.get({"a": [1]}) == [1]


@pytest.mark.parametrize(
    ("path", "problem"),
    [
        ("data.x", r"start it with \$"),
        ("$.first name", "character 8"),
        ("$.items.0", "needs a name"),
        ("$.a[", "needs a quoted name"),
        ("$[?match(@, 'a')]", "not supported"),
        ("$[?" + "(" * 100 + "@" + ")" * 100 + "]", "16 levels"),
        ("$" + ".a" * 600, "1024 characters"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_path_is_refused_with_the_reason(path, problem):
    with pytest.raises(PathError, match=problem):
        compile_path(path)


def test_put_adds_objects_on_the_way_but_never_overwrites_a_value_to_make_room():
    assert compile_path("$.a.b.c").put({"a": None}, 1) == {"a": {"b": {"c": 1}}}
    assert compile_path("$.a[-1].b").put({"a": [{}]}, 1) == {"a": [{"b": 1}]}
    for path, value in [("$.a.b", {"a": "text"}), ("$.a[1]", {"a": [0]}), ("$.a.b", {"a": []})]:
        with pytest.raises(BadRecordError, match="cannot be set"):
            compile_path(path).put(value, 1)


@given(st.lists(st.text(max_size=8) | st.integers(-9, 9), max_size=5), st.booleans())
def test_any_name_can_be_quoted(steps, as_ascii):
    text = "$" + "".join(f"[{json.dumps(step, ensure_ascii=as_ascii)}]" for step in steps)
    assert compile_path(text).steps == tuple(steps)


TOKENS = [*"$@.[]*?,:'\"\\()!<{} a0-", "..", "==", "&&", "[?@", ".a", "[0]", "length(", "1e999"]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(TOKENS), max_size=8).map("".join), json_values(st.just("a")))
def test_any_text_is_a_path_and_a_template_or_gets_our_error(tail, document):
    try:
        compile_shape([f"${tail}", f"x {{${tail}}}"])(document)
    except PathError as error:
        assert "; " in str(error)
