"""The work that a saved store is in the middle of.

Run this module on the commit of a release that has a new format version, and commit its archives.
An archive is never made again: it stands for data that users hold.
"""

import hashlib
import json
import sys
import tempfile
from pathlib import Path

from moto import mock_aws

import tests.conftest  # noqa: F401 (it sets the dummy keys)
from tests.backends.saved import archives
from tests.support.bench import at
from tests.support.flows import send_kafka
from tests.support.runs import Work
from tidegate.backends.stored import FORMAT_VERSION
from tidegate.handlers import http
from tidegate.operations import backfills, repairs

SAVED_AT = "2026-01-01T01:30:00Z"
NO_TIME, NO_ORDER = 98, 99


def order(n, time):
    """Its note does not compress, so that a batch is too large to ride in a table item."""
    note = hashlib.shake_128(bytes([n])).hexdigest(600)
    return {"n": n, "amount": n + 0.25, "at": f"2026-01-01T{time}:00Z", "note": note}


def send_orders(bench, numbers, time):
    send_kafka(
        bench, [{"order": order(n, time)} for n in numbers], pipe="orders", offset=numbers[0]
    )


def post(bench, n, time):
    body = json.dumps(order(n, time))
    response = http.handle(bench.rt, {"httpMethod": "POST", "path": "/hooks/hooks", "body": body})
    assert response["statusCode"] == 202


def begin(bench):
    work = bench.services.clients["lambda"] = Work(bench.clock)
    work.failing = {"pull", "notify"}
    repairs.set_frozen(bench.rt, "held", True)
    bench.advance_to("2026-01-01T00:05Z")

    send_orders(bench, range(10), "00:05")
    odd = [{"order": order(NO_TIME, "00:05") | {"at": None}}, {"odrer": order(NO_ORDER, "00:05")}]
    send_kafka(bench, odd, pipe="orders", partition=1)
    post(bench, 50, "00:05")
    bench.rt.objects.bucket().put("incoming/2025-12-01", b"x")
    request = backfills.Request("history", at("2025-12-01T12:00Z"), at("2025-12-03T12:00Z"))
    backfills.start_backfill(bench.rt, request)

    # Sealing the first hour moves these into the second hour's open file.
    bench.advance_to("2026-01-01T01:01Z")
    send_orders(bench, range(10, 20), "01:01")
    bench.advance_to("2026-01-01T01:29:55Z")
    # These stay in the journal, and the function's batch awaits a retry.
    send_orders(bench, range(20, 31), "01:29")
    post(bench, 51, "01:29")
    bench.advance_to(SAVED_AT)
    # These are not yet drained, and one is late for the sealed hour.
    post(bench, 52, "01:30")
    post(bench, 53, "00:59")


if __name__ == "__main__":
    folder = archives.folder_of(FORMAT_VERSION)
    for backend, make in archives.BENCHES.items():
        if (archive := folder / f"{backend}.tar.xz").exists():
            sys.exit(f"{archive} holds a release's data, and is never made again")
        with mock_aws(), tempfile.TemporaryDirectory() as root:
            bench = make(Path(root), (folder / "tidegate.yaml").read_text("utf-8"))
            begin(bench)
            archives.save(bench, archive)
