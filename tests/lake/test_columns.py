import pytest

from tidegate.events import exact_json
from tidegate.lake.columns import column_type, compile_fit
from tidegate.project.sinks import Sink


@pytest.mark.parametrize(
    ("sql_type", "fitting", "misfitting"),
    [
        ("integer", '[1, -2147483648, 2.0, 1e3, "12"]', '[2147483648, 1.5, "abc", true, [], ""]'),
        ("DECIMAL(5, 2)", '[999.99, 1.100, "-0.5", 1e2, 0e9]', '[1000, 1.005, 1e-3, "1,5", "NaN"]'),
        ("double", '[1, 0.1, "1e5"]', '[1e400, "inf", false]'),
        ("boolean", '[true, 0, "False"]', '[2, "yes", 1.0]'),
        ("date", '["2024-02-29"]', '["2026-02-29", "2026-01-01T05:00:00Z", 20260101, "1/2/2026"]'),
        ("timestamp", '["2026-01-01t05:00:00.123456789z", "2026-01-01"]', '[1767225600, "noon"]'),
        ("varchar(5)", '["longer than five", 1, {}]', "[]"),
        ("int[]", "[[], [1, null]]", '[1, ["a"]]'),
        ("struct(a int, b decimal(3,1))", '[{}, {"a": 1, "b": 1.5}]', '[{"c": 1}, {"a": "x"}, []]'),
    ],
)
def test_what_fits(sql_type, fitting, misfitting):
    why_misfit = compile_fit(Sink(path="a/", columns={"c": sql_type}))
    for value in [None, *exact_json.loads(fitting)]:
        assert why_misfit({"c": value}) is None, value
    for value in exact_json.loads(misfitting):
        assert why_misfit({"c": value}) == f"the value of column c does not fit {sql_type}", value


def test_only_objects_have_columns():
    assert compile_fit(Sink(path="a/")) is None
    why_misfit = compile_fit(Sink(path="a/", format="parquet"))
    assert why_misfit({}) is None
    assert "not a JSON object" in why_misfit([1])


@pytest.mark.parametrize(
    "sql_type",
    ["", "money", "decimal(39,2)", "decimal(2,3)", "int; drop", "struct(a int, A int)", "[]" * 999],
)
def test_an_unknown_type_is_refused_with_the_choices(sql_type):
    with pytest.raises(ValueError, match="; use boolean"):
        column_type(sql_type)
