import gzip
import shutil
from pathlib import Path

import pytest

from tests.support.bench import run_cli


def test_the_demo_goes_from_events_to_a_report_and_a_late_rerun():
    report = run_cli("demo", "--json").json
    try:
        orders = [each for each in report["objects"] if each["key"].startswith("orders/")]
        lines = b"".join(gzip.decompress(Path(each["location"]).read_bytes()) for each in orders)
    finally:
        shutil.rmtree(report["folder"])
    assert (lines.count(b"\n"), b"@example.com" in lines) == (757, False)
    assert [(run["kind"], run["status"], run["stale"]) for run in report["runs"]] == [
        ("event", "succeeded", False),
        ("event", "succeeded", False),
        ("scheduled", "succeeded", True),
        ("late", "succeeded", False),
    ]
    assert list(report["reports"].values()) == [
        "2026-03-02: 79208.56 from 756 orders",
        "2026-03-02: 79458.56 from 757 orders",
    ]


@pytest.mark.parametrize(("folder", "name"), [("My Shop.v2", "my-shop-v2"), ("数据", "shop")])
def test_init_makes_a_project_that_checks(tmp_path, folder, name):
    assert run_cli("init", tmp_path / folder, "--json").json["name"] == name
    assert run_cli("-C", tmp_path / folder, "check").code == 0


def test_init_overwrites_nothing(tmp_path):
    (tmp_path / "jobs.py").write_text("mine")
    refused = run_cli("init", tmp_path)
    assert (refused.code, "jobs.py already exists" in refused.err) == (2, True)
    assert [path.name for path in tmp_path.iterdir()] == ["jobs.py"]
