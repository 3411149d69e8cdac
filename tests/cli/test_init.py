import gzip
import json
import re
import shutil
from contextlib import closing
from pathlib import Path
from unittest.mock import ANY

import pytest

from tests.connectors.http.webhooks import call
from tests.support.bench import Bench, run_cli
from tests.support.flows import rows
from tests.support.outside import REPOSITORY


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
    assert [(each["name"], each["rows"]) for each in report["tables"]] == [("shipments", 98)]
    # Every tenth order is a test, and the first two were cancelled.
    states = [(row["state"], row["orders"]) for row in report["rows"]]
    assert states == [("delivered", 43), ("packed", 18), ("shipped", 27)]


@pytest.mark.parametrize(("folder", "name"), [("My Shop.v2", "my-shop-v2"), ("数据", "shop")])
def test_init_makes_a_project_that_checks(tmp_path, folder, name):
    assert run_cli("init", tmp_path / folder, "--json").json["name"] == name
    assert run_cli("-C", tmp_path / folder, "check").code == 0


def test_init_overwrites_nothing(tmp_path):
    (tmp_path / "jobs.py").write_text("mine")
    refused = run_cli("init", tmp_path)
    assert (refused.code, "jobs.py already exists" in refused.err) == (2, True)
    assert [path.name for path in tmp_path.iterdir()] == ["jobs.py"]


def test_the_manuals_curl_example_reaches_the_lake_of_a_new_project(tmp_path):
    page = (REPOSITORY / "docs/sources/local.md").read_text("utf-8")
    [(path, body)] = re.findall(r"curl http://[\d.:]+(/hooks/\w+) --json '(.+)'", page)
    run_cli("init", tmp_path)
    with closing(Bench(tmp_path, (tmp_path / "tidegate.yaml").read_text())) as bench:
        assert call(bench.rt, body.encode(), path=path).status == 202
        bench.advance("2m")
        assert rows(bench, "orders/") == [json.loads(body) | {"placed_at": ANY}]
        assert [run["status"] for run in bench.cli("runs", "review", "--json").json] == [
            "succeeded"
        ]
