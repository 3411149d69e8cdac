"""Versions, and the files that remember them."""

from decimal import Decimal
from functools import partial
from itertools import product
from random import Random

from hypothesis import given
from hypothesis import strategies as st

from tidegate.lake.iceberg import bounds
from tidegate.lake.iceberg.changes import Stamp, sortable
from tidegate.lake.iceberg.merges import worth_merging
from tidegate.project.values import MB
from tidegate.tables import commits, versions
from tidegate.tables.commits import Change
from tidegate.tables.workspace import workspace

numbers = st.decimals(allow_nan=False, allow_infinity=False, places=3) | st.integers(
    -(10**45), 10**45
)


@given(numbers, numbers)
def test_versions_that_are_numbers_sort_by_value(one, other):
    first, second = sortable(str(one)), sortable(str(other))
    assert (first < second, first == second) == (one < other, Decimal(one) == other)


def test_versions_that_are_times_sort_by_instant_to_any_precision():
    ordered = [
        ["2025-12-31"],
        ["2026-01-01T00:00:00Z", "2026-01-01", "2026-01-01 01:00:00.000+01:00"],
        ["2026-01-01T00:00:00.000000001Z"],
        ["2026-01-01t00:00:00.1z"],
        ["2025-12-31T23:00:00-02:00"],
    ]
    ranks = [(rank, sortable(each)) for rank, alike in enumerate(ordered) for each in alike]
    assert all((a < b) == (x < y) for (a, x), (b, y) in product(ranks, ranks))


@given(st.text(alphabet="az\0é\ud7ff\U0010ffff", min_size=30, max_size=40))
def test_a_long_text_lies_within_its_bounds(text):
    lower, upper = bounds.lower_bound("string", text), bounds.upper_bound("string", text)
    assert lower <= text.encode() <= (upper or text.encode())
    assert max(len(lower.decode()), len((upper or b"").decode())) <= 32


def test_merging_keeps_few_files_and_copies_each_byte_a_few_times():
    files, copied, most = [], 0, 0
    for _ in range(3000):
        files = sorted([*files, 1])
        if merged := worth_merging(files, int):
            files = [sum(merged), *files[len(merged) :]]
            copied += sum(merged)
        most = max(most, len(files))
    assert most <= 20
    assert copied / 3000 <= 7


def test_each_key_keeps_its_last_stamp_through_merges_and_splits(project):
    rt, random, memory_bytes, expected = project("name: shop").rt, Random(1), 1024 * MB, {}
    table = commits.create(rt, "t", None, "_time", "day", {})
    hashes = [f"{random.getrandbits(128):032x}" for _ in range(100)]
    for number in range(12):
        stamps = dict.fromkeys(random.sample(hashes, 25), Stamp(f"{number:02d}", f"{number:02d}"))
        expected |= stamps

        def record(work, stamps=stamps):
            versions.record(work, change := Change(), stamps)
            return change

        table, before = commits.commit(table, memory_bytes, record), None
        while table is not before:
            merge = partial(versions.merge_some, max_keys=30)
            table, before = commits.commit(table, memory_bytes, merge), table
    files = versions.version_files(table.metadata)
    assert max(each.keys for each in files) <= 30
    assert max(len(each.prefix) for each in files) >= 2
    with workspace(table, memory_bytes) as work:
        assert versions.look_up(work, files, hashes) == expected
        rivals = versions.may_outrank(table.metadata, [Stamp("09", "99")])
        found = versions.look_up(work, rivals, hashes)
    assert found.items() <= expected.items()
    assert found.keys() >= {key for key, stamp in expected.items() if stamp.version >= "09"}
    assert versions.may_outrank(table.metadata, [Stamp("12", "00")]) == []
