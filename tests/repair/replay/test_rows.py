"""What a replay leaves in each kind of sink."""

import pytest

from tests.repair.replay.shop import KEYED, LINES, PARQUET, TABLE, Shop, order
from tests.support.flows import content, keys, manifest, numbers, send_kafka
from tests.tables.judge import opened
from tidegate.backends.ports import Key

EACH_SINK = pytest.mark.parametrize("sink", [LINES, PARQUET, TABLE, KEYED])


@EACH_SINK
def test_it_mends_only_the_periods_in_its_range(project, sink):
    shop = Shop(project, sink, "tenfold")
    shop.land(order(1, 1), order(2, 2), order(3, 2), order(4, 3))
    shop.edit(step="right")
    before = shop.everything()
    dry = shop.replay(2, dry_run=True)
    assert shop.everything() == before
    assert shop.replay(2) == dry | {"dry_run": False}
    assert dry["periods"] == [
        {
            "start": "2026-01-02T00:00:00Z",
            "end": "2026-01-03T00:00:00Z",
            "before": 2,
            "after": 2,
        }
    ]
    assert [row["cents"] for row in shop.rows()] == [1010, 102, 103, 1040]
    assert [shop.revision(day) for day in (1, 2, 3)] == [1, 2, 1]
    assert shop.counts() == {"accepted": 4, "routed": 4, "delivered": 4}
    assert not list(shop.rt.objects.state.list("repairs/"))


@EACH_SINK
def test_it_fills_a_new_sink_and_gives_no_other_target_anything(project, sink):
    other = {"old": 'path: "old/{dd}/"'}
    shop = Shop(project, more=other)
    shop.bench.redeploy(
        shop.bench.root.joinpath("tidegate.yaml")
        .read_text()
        .replace("{sink: s}, ", "")
        .replace("s: {path", "unused: {path")
    )
    shop.land(order(1, 1), order(2, 2), order(3, 5))
    shop.edit(sink=sink)
    old = keys(shop.bench, "old/")
    assert shop.replay(1, 5)["after"] == 3
    shop.land(order(4, 5))
    shop.bench.advance("1d")
    assert shop.rows() == [order(1, 1), order(2, 2), order(3, 5), order(4, 5)]
    assert [shop.revision(day) for day in (1, 2, 5)] == [1, 1, 1]
    assert numbers(shop.bench, "old/") == [1, 2, 3, 4]
    assert set(old) < set(keys(shop.bench, "old/"))
    assert shop.counts() == {"accepted": 4, "routed": 4, "delivered": 4}


@pytest.mark.parametrize("sink", [PARQUET, TABLE, KEYED])
def test_rows_that_need_a_wider_type_have_the_other_periods_widened(project, sink):
    shop = Shop(project, sink)
    shop.land(order(1, 1), order(3, 2))
    shop.edit(step="halved")
    shop.replay(2)
    assert [repr(row["cents"]) for row in shop.rows()] == ["101.0", "51.5"]


@pytest.mark.parametrize("sink", [TABLE, KEYED])
def test_a_table_switches_by_one_snapshot(project, sink):
    shop = Shop(project, sink, "tenfold")
    shop.land(order(1, 1), order(2, 2))
    shop.edit(step="right")
    before = len(opened(shop.bench).snapshots())
    shop.replay(1, 2)
    assert len(opened(shop.bench).snapshots()) == before + 1


def test_the_manifest_names_the_new_objects_and_a_partition_keeps_its_order(project):
    shop = Shop(project, step="tenfold")
    for n in (5, 3, 4):
        shop.land(order(n))
    shop.edit(step="right")
    shop.replay()
    shop.bench.advance("1d")
    shop.land(order(1))
    shop.bench.advance("7h")
    assert numbers(shop.bench) == [5, 3, 4, 1]
    listed = manifest(shop.bench, "20260101T000000Z")["objects"]
    assert [each["key"] for each in listed] == keys(shop.bench)
    assert [each["bytes"] for each in listed] == [
        shop.rt.objects.bucket().head(key).size_bytes for key in keys(shop.bench)
    ]
    assert content(shop.bench, listed[0]["key"]).count(b"\n") == listed[0]["records"] == 3


@pytest.mark.parametrize("sink", [LINES, TABLE])
def test_pending_records_and_those_that_come_meanwhile_land_once(project, sink):
    shop = Shop(project, sink, "tenfold")
    shop.land(order(1, 5))
    shop.send(order(2, 5), order(3, 4))
    shop.edit(step="right")
    job, sent = shop.start(4, 5), 3
    while shop.rt.table.get(Key("repair", "-")):
        shop.step(2 + sent % 4 * 5)
        shop.send(order(sent := sent + 1, 5))
        assert sent < 99
    assert shop.finish(job)["status"] == "succeeded"
    shop.bench.advance("1d")
    assert shop.rows() == [order(n, 4 if n == 3 else 5) for n in range(1, sent + 1)]


@pytest.mark.parametrize("sink", [LINES, TABLE])
def test_a_mended_time_moves_rows_and_a_second_replay_knows_where_they_are(project, sink):
    shop = Shop(project, sink, "a_day_late")
    shop.land(order(1, 1), order(2, 2))
    shop.edit(step="right")
    assert "--from 2026-01-01T00:00:00Z --to 2026-01-03T23:59:59Z" in shop.refusal(2)
    assert "2026-01-03T00:00:00Z (1 to 0)" in shop.refusal(1, 3)
    shop.replay(1, 3, drop=True)
    assert shop.days() == {1: 1, 2: 1}
    assert manifest(shop.bench, "20260103T000000Z")["records"] == 0
    assert shop.replay(2)["after"] == 1
    assert shop.rows() == [order(1, 1), order(2, 2)]


def test_by_the_time_of_intake_a_record_stays_in_the_period_that_a_seal_moved_it_to(project):
    shop = Shop(project, step="tenfold", time="content: $.data.value", now="2026-01-01T23:59Z")
    slow = shop.rt
    shop.land(order(1))
    shop.bench.clock.time_ms -= 10 * 60_000
    send_kafka(shop.bench, [order(2)], offset=5, rt=slow)
    shop.bench.advance("1h")
    assert shop.days() == {1: 1, 2: 1}
    shop.edit(step="right")
    shop.replay(2)
    assert shop.days() == {1: 1, 2: 1}
    assert [row["cents"] for row in shop.rows()] == [1010, 102]


def test_a_keyed_table_moves_no_key_backwards_and_brings_no_deleted_row_back(project):
    sink = f"{KEYED}, delete_when: {{data: {{value: {{gone: [true]}}}}}}"
    shop = Shop(project, sink, "tenfold")
    shop.land(order(1, 1), order(2, 1), order(3, 1), order(3, 1, cents=7))
    shop.land(order(1, 2, cents=5), order(2, 2, gone=True))
    shop.edit(step="right")
    assert [each["after"] for each in shop.replay(1)["periods"]] == [1]
    assert shop.rows() == [order(1, 2, cents=50), order(3, 1, cents=7)]


def test_items_keep_their_places_when_a_record_opens_into_several(project):
    shop = Shop(project, KEYED, "tenfold", pipe="unwrap: array")
    shop.land([order(1), order(2), order(1, cents=1)], [order(2, cents=2)])
    shop.edit(step="right")
    shop.replay()
    assert shop.rows() == [order(1, cents=1), order(2, cents=2)]


@pytest.mark.parametrize("sink", [PARQUET, TABLE])
def test_a_type_that_the_wrong_rows_did_not_fit_is_taken_once_they_are_mended(project, sink):
    shop = Shop(project, sink, "worded")
    shop.land(order(1))
    shop.edit(step="right", sink=f"{sink}, columns: {{cents: bigint}}")
    shop.replay()
    shop.bench.advance("1m")
    assert shop.rows() == [order(1)]


def test_a_renamed_sink_replays_what_its_table_got_under_the_old_name(project):
    shop = Shop(project, TABLE, "a_day_late")
    shop.land(order(1))
    shop.rename(step="right")
    assert "--from 2026-01-01T00:00:00Z" in shop.finish(shop.start(2, sink="z"))["error"]
    shop.replay(1, 2, sink="z", drop=True)
    assert shop.days() == {1: 1}
    assert shop.counts() == {"accepted": 1, "routed": 1, "delivered": 1}
