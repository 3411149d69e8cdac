import pytest

from tests.support.bench import run_cli
from tidegate_ops.local.presence import dev_running

PROJECT = "name: shop\ntimezone: Asia/Shanghai"


@pytest.mark.parametrize(
    ("typed", "now"),
    [
        ("90m", "2026-01-01T01:30:00Z"),
        ("2026-01-02", "2026-01-01T16:00:00Z"),
        ("2026/1/2 8:05", "2026-01-02T00:05:00Z"),
        ("2026-01-02t08:05:09z", "2026-01-02T08:05:09Z"),
        ("2026-01-02 08:05 UTC", "2026-01-02T08:05:00Z"),
        ("20260102T080509Z", "2026-01-02T08:05:09Z"),
        ("2026-01-02T08:05:09-05:00", "2026-01-02T13:05:09Z"),
    ],
)
def test_times_as_people_type_them(project, typed, now):
    bench = project(PROJECT)
    assert bench.cli("advance", typed, "--json").json == {"now": now}
    assert bench.cli("advance", "0s", "--json").json == {"now": now}


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("01/02/2026", "put the year first"),
        ("2026-02-30", "is not a time"),
        ("soon", "give a duration"),
        ("2025-01-01", "already at 2026-01-01T00:00:00Z"),
        ("999999d", "2250"),
    ],
)
def test_a_bad_time_says_how_to_mend_it(project, typed, advice):
    refused = project(PROJECT).cli("advance", typed)
    assert (refused.code, advice in refused.err) == (2, True)


def test_the_clock_is_not_moved_under_a_running_dev(tmp_path):
    (tmp_path / "tidegate.yaml").write_text(PROJECT)
    with dev_running(tmp_path / ".tidegate"):
        assert run_cli("-C", tmp_path, "advance", "1m").code == 2
    assert run_cli("-C", tmp_path, "advance", "1m").code == 0
