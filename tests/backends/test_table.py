"""The table's contract, on both backends."""

import pytest

from tidegate.backends.ports import (
    ITEM_MAX_BYTES,
    Check,
    ConflictError,
    Delete,
    Due,
    Expect,
    Item,
    Key,
    Put,
    Task,
    TooLargeError,
)

A, B, C = Key("p", "a"), Key("p", "b"), Key("q")


@pytest.fixture
def table(bench):
    return bench.rt.table


def test_an_item_comes_back_as_it_was_put(table):
    due = Due(5, Task("sink", "lake", 'é "x"'))
    version = table.write(Put(A, b"\0\xff", Expect.ABSENT, due))
    assert table.get(A) == Item(A, b"\0\xff", version, due)
    again = table.write(Put(A, b"", version))
    assert again != version
    assert table.get(A) == Item(A, b"", again, None)
    assert [table.get(key) for key in (B, Key("p", ""), Key("p", "x" * 2000))] == [None] * 3


def test_a_write_whose_condition_fails_changes_nothing(table):
    stale = table.write(Put(A, b"1", Expect.ABSENT))
    current = table.write(Put(A, b"2", stale))
    for write in [
        Put(A, b"3", stale),
        Put(A, b"3", Expect.ABSENT),
        Put(B, b"3", current),
        Delete(A, stale),
        Delete(A, Expect.ABSENT),
        Check(A, stale),
        Check(A, Expect.ABSENT),
    ]:
        with pytest.raises(ConflictError):
            table.write(write)
        with pytest.raises(ConflictError):
            table.write(Put(C, b"", Expect.ANYTHING), write)
    assert table.get_many([A, B, C]) == {A: Item(A, b"2", current, None)}


def test_a_transaction_puts_deletes_and_checks(table):
    first = table.write(Put(A, b"a", Expect.ABSENT), Put(B, b"b", Expect.ABSENT))
    second = table.write(Check(A, first), Delete(B, first), Put(C, b"c", Expect.ANYTHING))
    table.write(Check(B, Expect.ANYTHING))
    table.write(Delete(B))
    assert {key: item.version for key, item in table.get_many([A, B, C]).items()} == {
        A: first,
        C: second,
    }


def test_any_number_of_keys_is_read_and_deleted(table):
    keys = [Key("p", f"{number:03}") for number in range(130)]
    for start in (0, 65):
        table.write(*(Put(key, b"x", Expect.ABSENT) for key in keys[start : start + 65]))
    assert set(table.get_many([*keys, keys[0], C])) == set(keys)
    assert [item.key for item in table.query("p", reverse=True, limit=120)] == keys[:9:-1]
    table.delete_many([*keys[1:], keys[1], C])
    table.delete_many([])
    assert [item.key for item in table.query("p")] == keys[:1]
    assert table.get_many([]) == {}


def test_a_query_keeps_to_its_bounds(table):
    sorts = ["a", "b", "b/1", "b/2", "b/3", "b/é", "c"]
    table.write(*(Put(Key("p", sort), b"", Expect.ABSENT) for sort in sorts))
    table.write(Put(Key("pp", "b"), b"", Expect.ABSENT))
    for bounds, expected in [
        ({}, sorts),
        ({"prefix": "b/"}, ["b/1", "b/2", "b/3", "b/é"]),
        ({"after": "b/3"}, ["b/é", "c"]),
        ({"after": ""}, sorts),
        ({"before": "b"}, ["a"]),
        ({"before": ""}, []),
        ({"after": "b", "before": "b/3"}, ["b/1", "b/2"]),
        ({"after": "c", "before": "a"}, []),
        ({"prefix": "b", "after": "a", "before": "z"}, sorts[1:-1]),
        ({"prefix": "b/", "after": "b/1", "limit": 2}, ["b/2", "b/3"]),
        ({"prefix": "b/", "before": "b/3", "reverse": True, "limit": 1}, ["b/2"]),
        ({"prefix": "b/", "after": "c"}, []),
        ({"limit": 0}, []),
    ]:
        assert [item.key.sort for item in table.query("p", **bounds)] == expected, bounds


def test_an_item_is_due_until_it_is_rewritten_or_deleted(table):
    dues = {Key("p", str(n)): Due(n * 10, Task("run", str(n))) for n in range(12)}
    table.write(*(Put(key, b"", Expect.ABSENT, due) for key, due in dues.items()))
    assert sorted(table.due(100)) == list(dues.values())[:11]
    table.write(Put(Key("p", "0"), b"", Expect.ANYTHING), Delete(Key("p", "1")))
    assert list(table.due(20)) == [Due(20, Task("run", "2"))]


def test_an_item_expires(bench, table):
    table.write(Put(A, b"", Expect.ABSENT, expires_ms=bench.clock.now_ms() + 1500))
    bench.advance("1s")
    assert table.get(A)
    bench.advance("1s")
    assert table.get(A) is None


def test_what_dynamodb_refuses_is_refused(table):
    for writes in [
        [Put(A, bytes(ITEM_MAX_BYTES), Expect.ABSENT)],
        [Put(Key("p", "x" * 1025), b"", Expect.ABSENT)],
        [Delete(Key("p", str(number))) for number in range(101)],
        [Put(Key("p", str(number)), bytes(390_000), Expect.ABSENT) for number in range(11)],
    ]:
        with pytest.raises(TooLargeError):
            table.write(*writes)
    assert list(table.query("p")) == []
