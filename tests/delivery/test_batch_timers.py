from random import Random

from hypothesis import given
from hypothesis import strategies as st

from tidegate.delivery.batch_timers import cut_batch, next_attempt_ms
from tidegate.journal.prepared import Item
from tidegate.project.pipes import Batch


def waits(policy, push_ms=0):
    found, now_ms, random = [], 0, Random(1)
    while True:
        now_ms += push_ms
        time_ms = next_attempt_ms(
            policy, attempts=len(found) + 1, first_attempt_ms=0, now_ms=now_ms, random=random
        )
        if time_ms is None:
            return found
        found.append((time_ms - now_ms) / 1000)
        now_ms = time_ms


def test_exponential_makes_176_retries_in_86015_seconds():
    found = waits("exponential")
    assert found[:12] == [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 512, 512]
    assert (len(found), sum(found)) == (176, 86_015)


def test_exponential_never_goes_past_a_day():
    found = waits("exponential", push_ms=60_000)
    assert 86_400 - 572 < sum(found) + 60 * len(found) <= 86_400


def test_backoff_makes_three_retries_10_to_20_seconds_apart():
    found = waits("backoff")
    assert len(set(found)) == 3
    assert all(10 <= wait <= 20 for wait in found)


@given(st.lists(st.integers(1, 300), min_size=1), st.integers(1, 20), st.integers(1, 1000))
def test_batches_keep_every_item_in_order_and_are_as_full_as_the_limits_allow(sizes, count, size):
    items = [Item(str(n), 1000 + n, b"x" * length) for n, length in enumerate(sizes)]
    limits = Batch.model_validate({"count": count, "size": f"{size}B", "interval": "15s"})
    waiting = items
    while waiting:
        cut = cut_batch(waiting, limits)
        taken, waiting = waiting[: len(cut.items)], waiting[len(cut.items) :]
        total = sum(len(item.body) for item in taken)
        assert cut.items == taken and 1 <= len(taken) <= count
        assert total <= size or len(taken) == 1
        is_full = len(taken) == count or total >= size
        if waiting:
            assert is_full or total + len(waiting[0].body) > size
        assert cut.due_ms == (0 if is_full or waiting else taken[0].arrived_ms + 15_000)
