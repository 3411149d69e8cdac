"""Replay beside dedupe, the failure store and redrive."""

import json

import pytest

from tests.repair.replay.shop import LINES, PARQUET, TABLE, Shop, order
from tests.support.flows import numbers, send_kafka
from tidegate.errors import TidegateError

DEDUPE = "dedupe: {key: $.data.value.n}"
OTHER = {"other": 'path: "other/{dd}/"'}


def test_duplicates_stay_duplicates_also_once_dedupe_is_gone(project):
    shop = Shop(project, step="tenfold", pipe=DEDUPE)
    shop.land(order(1), order(1), order(2))
    shop.land(order(2))
    send_kafka(shop.bench, [order(1)])
    shop.edit(step="right", pipe="")
    shop.replay()
    assert shop.rows() == [order(1), order(2)]
    assert shop.counts() == {"duplicate": 3, "accepted": 2, "routed": 2, "delivered": 2}


def test_a_mended_filter_brings_rows_in_and_the_counts_follow(project):
    shop = Shop(project, step="even")
    shop.land(order(1), order(2))
    shop.edit(step="right")
    shop.replay()
    assert shop.counts() == {"accepted": 2, "routed": 2, "delivered": 2}
    shop.edit(step="even")
    shop.replay(drop=True)
    assert shop.rows() == [order(2)]
    assert shop.counts() == {"filtered": 1, "accepted": 1, "routed": 1, "delivered": 1}


@pytest.mark.parametrize("step", ["fussy", "timeless"])
def test_a_failure_that_now_passes_lands_once_and_leaves_the_store(project, step):
    shop = Shop(project, step=step)
    shop.land(order(1), order(2), order(3, 2))
    shop.edit(step="right")
    shop.replay(1)
    assert (numbers(shop.bench), len(shop.failures())) == ([1, 2], 1)
    assert shop.redrive()["redriven"] == 1
    shop.replay(1, 2)
    assert numbers(shop.bench) == [1, 2, 3]
    assert shop.counts() == {"accepted": 3, "routed": 3, "delivered": 3}


@pytest.mark.parametrize("dedupe", ["", DEDUPE])
def test_a_quarantined_record_stays_a_failure_for_the_other_targets(project, dedupe):
    shop = Shop(project, step="fussy", pipe=dedupe, more=OTHER)
    shop.land(order(1), order(2))
    shop.edit(step="right")
    shop.replay()
    assert (numbers(shop.bench), numbers(shop.bench, "other/")) == ([1, 2], [2])
    assert shop.failures() == [("quarantined", None)]
    shop.redrive()
    assert (numbers(shop.bench), numbers(shop.bench, "other/")) == ([1, 2], [2, 1])
    assert shop.counts() == {"accepted": 2, "routed": 2, "delivered": 2}


def test_a_failure_is_settled_once_each_sink_has_been_replayed(project):
    shop = Shop(project, step="fussy", more=OTHER)
    shop.land(order(1))
    shop.edit(step="right")
    shop.replay()
    shop.replay(sink="other")
    assert (numbers(shop.bench), numbers(shop.bench, "other/"), shop.failures()) == ([1], [1], [])
    assert shop.counts() == {"accepted": 1, "routed": 1, "delivered": 1}


def test_a_record_that_had_no_key_goes_through_dedupe_as_of_its_intake(project):
    shop = Shop(project, pipe="dedupe: {key: $.data.value.id}", more=OTHER)
    shop.land(order(1), order(2))
    shop.land(order(2), order(1, id=1))
    shop.bench.advance("20d")
    shop.edit(pipe=DEDUPE)
    shop.replay()
    assert shop.rows() == [order(1, id=1), order(2)]
    shop.replay()
    assert shop.rows() == [order(1, id=1), order(2)]


def test_a_later_use_of_a_key_does_not_hide_the_one_that_a_record_repeats(project):
    shop = Shop(project, pipe="dedupe: {key: $.data.value.id}")
    shop.land(order(1), order(1, id=1), order(2))
    shop.bench.advance("2d")
    shop.land(order(1, 2, id=1), order(2, 2, id=2))
    shop.edit(pipe=DEDUPE)
    for _ in range(2):
        shop.replay(1)
        assert shop.rows("out/2026-01-01/") == [order(1, id=1), order(2)]


def test_a_record_whose_key_a_replay_claimed_still_reaches_the_other_targets(project):
    shop = Shop(project, pipe="dedupe: {key: $.data.value.id}", more=OTHER)
    shop.land(order(1))
    shop.edit(pipe=DEDUPE)
    shop.replay()
    shop.land(order(1))
    shop.redrive()
    assert (numbers(shop.bench), numbers(shop.bench, "other/")) == ([1], [1])


def test_a_record_that_opens_only_now_lands_whole_or_not_at_all(project):
    shop = Shop(project, pipe="decode: json")
    shop.land(
        *(
            "\n".join(map(json.dumps, each)).encode()
            for each in ([order(2), order(4)], [order(6), order(7)])
        )
    )
    shop.edit(pipe="unwrap: lines", step="fussy")
    shop.replay()
    assert (numbers(shop.bench), len(shop.failures())) == ([2, 4], 1)
    shop.redrive()
    assert (numbers(shop.bench), len(shop.failures())) == ([2, 4, 6], 1)
    shop.edit(step="right")
    shop.replay()
    assert (numbers(shop.bench), shop.failures()) == ([2, 4, 6, 7], [])


def test_with_drop_a_stored_record_that_now_fails_can_be_redriven(project):
    shop = Shop(project, more=OTHER)
    shop.land(order(1), order(2))
    shop.edit(step="fussy")
    assert shop.replay(drop=True)["failing"] == 1
    assert shop.failures() == [("invalid", "sink:s")]
    assert shop.counts() == {"accepted": 2, "routed": 2, "delivered": 1, "invalid": 1}
    shop.edit(step="right")
    shop.redrive()
    assert (numbers(shop.bench), numbers(shop.bench, "other/")) == ([2, 1], [1, 2])


@pytest.mark.parametrize("sink", [PARQUET, TABLE])
def test_a_line_that_the_writer_refused_is_not_redriven_after_its_record_has_landed(project, sink):
    shop = Shop(project, sink)
    shop.land(order(1, tags=[0] * 10_001), order(2, tags=["N/A"]))
    assert shop.failures() == [("invalid", "sink:s")]
    shop.replay()
    assert shop.failures() == [("invalid", "sink:s")]
    assert shop.counts() == {"accepted": 2, "routed": 2, "delivered": 1, "invalid": 1}
    shop.edit(sink=f'{sink}, columns: {{tags: "varchar[]"}}')
    shop.replay()
    assert ([row["n"] for row in shop.rows()], shop.failures()) == ([1, 2], [])
    assert shop.counts() == {"accepted": 2, "routed": 2, "delivered": 2}


def test_redrive_waits_for_a_repair_and_so_does_another_repair(project):
    shop = Shop(project, LINES, "fussy")
    shop.land(order(1))
    job = shop.start()
    with pytest.raises(TidegateError, match="under way"):
        shop.redrive()
    with pytest.raises(TidegateError, match=job["id"]):
        shop.start()
    assert shop.failures() == [("quarantined", None)]
