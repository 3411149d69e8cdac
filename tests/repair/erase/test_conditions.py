"""What a condition may be, and that it selects what `query` selects."""

import pytest

from tests.repair.erase.scenes import (
    ANN,
    HOURLY,
    IS_ANN,
    TABLE,
    erase,
    people,
    refusal,
    selected,
    text,
    traces,
)
from tests.support.flows import keys, send_kafka
from tidegate.errors import NotFoundError, UsageError
from tidegate.operations import rewrites
from tidegate.repair.erase.condition import MAX_BYTES, parse

NOT_ONE_EXPRESSION = {
    " ;": "is empty",
    f"{IS_ANN}; drop table s": "more than an expression",
    f"{IS_ANN}, n": "more than an expression",
    f"{IS_ANN}) or (true": "not valid SQL at character 28",
    f"{IS_ANN} /* ": "not valid SQL",
    f"{IS_ANN} union select true": "more than an expression",
    f"{IS_ANN} from read_csv('list.csv')": "not valid SQL",
    f"{IS_ANN} and n in (from 'list.csv')": "subquery",
    f"{IS_ANN} and random() < 0.5": "uses random",
    f"{IS_ANN} and day < current_date": "uses current_date",
    f"{IS_ANN} and row_number() over () = 1": "window",
    f"columns(*) = '{ANN}'": "COLUMNS",
    f"{IS_ANN} or email = '\udc80'": "UTF-8",
    f"{IS_ANN}{' ' * MAX_BYTES}": "over 64KB",
}


def test_a_mistake_comes_at_once_and_starts_nothing(project):
    bench = project(text())
    for where, why in NOT_ONE_EXPRESSION.items():
        with pytest.raises(UsageError, match=why) as raised:
            rewrites.start_erase(bench.rt, "s", where)
        assert ANN not in str(raised.value)
    with pytest.raises(NotFoundError, match="no sink or table named 'x'; use one of s"):
        rewrites.start_erase(bench.rt, "x", IS_ANN)
    assert (rewrites.newest(bench.rt, 9), traces(bench)) == ([], [])


def test_untidy_text_gives_the_clean_condition():
    assert parse(f"\ufeff WHERE {IS_ANN};\r\n") == parse(IS_ANN)


@pytest.mark.parametrize("sink", [HOURLY, f"{HOURLY}, format: parquet", TABLE])
def test_it_selects_what_query_selects_wherever_objects_were_cut(project, sink):
    bench = project(text(sink))
    batches = [
        [{"n": 0, "id": 7}, {"n": 1, "id": 8, "tags": ["x"]}],
        [{"n": 2, "Id": 7, "user": {"age": 3}}, {"n": 3, "note": "see 5 of them"}],
        [{"n": 4, "id": "7"}, {"n": 5, "id": "07", "user": {"age": 9.5}}, {"n": 6, "id": "x"}],
    ]
    for each in batches:
        send_kafka(bench, each, offset=each[0]["n"])
        bench.advance("2m")
    where = """id = '7' or s.user.age > 9 or id_1 = 8 or s::text like '%see 5%' -- and so on
        or len(list_filter(tags, lambda t: t = 'y')) > 0"""
    assert [row["n"] for row in selected(bench, f"from s where {where} order by n")] == [0, 3, 4, 5]
    kept = selected(bench, "select n, id, id_1, tags from s where n in (1, 2, 6) order by n")

    assert erase(bench, where)["rows"] == 4

    assert selected(bench, "select n, id::text as id, tags from s order by n") == [
        {name: row[name] for name in ("n", "id", "tags")} for row in kept
    ]


def test_each_refusal_says_why_and_changes_nothing(project):
    bench = project(text(f"{HOURLY}, compression: gzip", "archive: 1d"))
    for offset, email in enumerate(["7", ANN]):
        send_kafka(bench, people(email, start=offset), offset=offset)
        bench.advance("2m")
    send_kafka(bench, people(ANN, start=2), offset=2)

    assert "no record of s has the column emial" in refusal(bench, f"emial = '{ANN}'")
    assert "put it in 'single quotes'" in refusal(bench, f'email = "{ANN}"')
    assert "is not true or false" in refusal(bench, "n")
    assert "does not fit the columns" in refusal(bench, f"{IS_ANN} and count(*) > 0")
    assert "cannot be evaluated for a row of object 1767" in refusal(bench, "email::int = 7")
    bench.rt.objects.bucket().put(keys(bench)[1], b"\x1f\x8b damaged")
    assert "cannot be read: it is damaged" in refusal(bench, "n = 0")
    bench.rt.objects.bucket().delete(keys(bench)[1:])
    assert "cannot be read: it is gone" in refusal(bench, "n = 0")
    assert traces(bench, "emial = ") == []
