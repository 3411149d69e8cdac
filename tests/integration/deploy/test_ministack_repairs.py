"""`trace`, `replay` and `erase` with `--stack`, on ministack with each function's role enforced.

The tests share one stack, and each goes on from where the last left it.
"""

import gzip
import json
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random

import pytest

from tests.integration.deploy.test_ministack_tables import OWN, WAIT_S, Mart
from tests.repair.search import holds
from tests.support.emulators import ministack
from tests.support.processes import eventually
from tidegate.backends.aws.objects import S3Bucket
from tidegate.backends.ports import RefusedError

PROJECT = """
name: mart
pipes:
  p:
    source: {type: sqs, batch: {interval: 0s}}
    archive: 1d
    transform: [{python: "jobs:price"}]
    to: [{sink: files}, {sink: log}]
sinks:
  files:
    bucket: users-bucket
    path: "first/{yyyy}{MM}{dd}/"
    compression: gzip
    content: $.data.messageBody
    roll: &roll {size: 1MB, window: 1m}
  log: {table: log, content: $.data.messageBody, roll: *roll}
"""
CODE = """
def price(event):
    order = event["data"]["messageBody"]
    order["cents"] = order["euros"] * 10
    return event
"""
USERS = ("ada@example.com", "bob@example.com", "cy@example.com")


@pytest.fixture(scope="module")
def mart(scratch):
    with ministack(scratch) as emulator:
        mart = Mart(emulator, scratch / "mart")
        mart.root.mkdir()
        (mart.root / "tidegate.yaml").write_text(PROJECT)
        (mart.root / "jobs.py").write_text(CODE)
        mart.aws("s3").create_bucket(Bucket="users-bucket")
        mart.aws("s3").put_object(Bucket="users-bucket", Key="precious", Body=b"1")
        mart.outputs = mart.cli("deploy")["outputs"]
        # The last two fill a roll, to spare its minute, and are too large to ride in an item.
        orders = [{"user": USERS[0]}] + [
            {"user": user, "euros": n, "pad": Random(n).randbytes(300_000 * (n > 1)).hex()}
            for n, user in enumerate(USERS, 1)
        ]
        for order in orders:
            url = mart.outputs["PSourceQueueUrl"]
            mart.aws("sqs").send_message(QueueUrl=url, MessageBody=json.dumps(order))
        eventually(lambda: delivered(mart) == [3, 3], "rows in both sinks", WAIT_S, pause_s=2)
        yield mart


def delivered(mart):
    return [each["delivered"] for each in mart.cli("stats")["pipes"]["p"]["targets"]]


def objects(mart, bucket):
    s3 = mart.aws("s3")
    keys = s3.get_paginator("list_objects_v2").paginate(Bucket=bucket).search("Contents[].Key")
    return {key: s3.get_object(Bucket=bucket, Key=key)["Body"].read() for key in keys if key}


def in_files(mart):
    """Each row's top directory, user and cents."""
    return sorted(
        (key.partition("/")[0], row["user"], row["cents"])
        for key, data in objects(mart, "users-bucket").items()
        if key.endswith(".gz")
        for row in map(json.loads, gzip.decompress(data).splitlines())
    )


def next_template(mart):
    return Path(mart.cli("deploy", "--dry-run")["template"]).read_text()


def test_trace_finds_a_stored_and_a_quarantined_record(mart):
    found = mart.cli("trace", "p", USERS[0])
    assert sorted(each["outcome"] for each in found) == ["accepted", "quarantined"]


def test_a_replay_mends_both_sinks_and_empties_an_earlier_path(mart):
    assert in_files(mart) == [("first", user, 10 * n) for n, user in enumerate(USERS, 1)]
    (mart.root / "jobs.py").write_text(CODE.replace("10", "100"))
    (mart.root / "tidegate.yaml").write_text(PROJECT.replace("first/", "second/"))
    mart.cli("deploy")
    assert "users-bucket/first/*" in next_template(mart)
    today = datetime.now(UTC).date()
    for sink in ("files", "log"):
        result = mart.cli("replay", sink, "--from", today - timedelta(1), "--to", today, "--yes")
        assert (result["before"], result["after"]) == (3, 3)
    mended = [(user, 100 * n) for n, user in enumerate(USERS, 1)]
    assert in_files(mart) == [("second", *each) for each in mended]
    assert mart.rows(f"{OWN}.log", "user", "cents") == mended
    assert "first/" not in next_template(mart)


def test_after_an_erase_no_store_holds_the_value(mart):
    for target in ("files", "log"):
        result = mart.cli("erase", target, "--where", f"\"user\" = '{USERS[1]}'", "--yes")
        assert result["rows"] == 1
    assert [user for _, user, _ in in_files(mart)] == [USERS[0], USERS[2]]
    assert mart.rows(f"{OWN}.log", "user") == [(USERS[0],), (USERS[2],)]
    assert mart.cli("trace", "p", USERS[1]) == []
    buckets = ("users-bucket", mart.outputs["LakeBucket"], mart.outputs["StateBucket"])
    stored = {key: data for each in buckets for key, data in objects(mart, each).items()}
    pages = mart.aws("dynamodb").get_paginator("scan").paginate(TableName=mart.outputs["Table"])
    stored["items"] = list(pages.search("Items"))
    kept, erased = ([key for key in stored if holds(stored[key], u.encode())] for u in USERS[:2])
    assert {"second", "_tables", "archive", "items"} <= {key.partition("/")[0] for key in kept}
    assert erased == [], result["remaining"]


def test_only_the_repair_function_s_role_deletes_and_only_under_the_sink_s_paths(mart):
    key = next(key for key in objects(mart, "users-bucket") if key.startswith("second/"))
    for function, denied in [("SinkFunction", key), ("RepairFunction", "precious")]:
        with pytest.raises(RefusedError):
            S3Bucket(mart.clients_of(function), "users-bucket").delete([denied])
    assert {key, "precious"} <= set(objects(mart, "users-bucket"))
    state = mart.outputs["StateBucket"]
    part = next(key for key in objects(mart, state) if key.startswith("archive/"))
    with pytest.raises(RefusedError):
        S3Bucket(mart.clients_of("StepFunction"), state).get(part)
    assert (
        mart.cli("destroy", "--yes", "--discard", "pipe:p")["archive"] == f"s3://{state}/archive/"
    )
