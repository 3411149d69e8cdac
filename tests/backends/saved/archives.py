"""A backend's whole store as one archive, copied without any of Tidegate's own code."""

import base64
import json
import tarfile
from pathlib import Path

from tests.support.bench import Bench
from tests.support.moto_bench import MotoBench

BENCHES = {"embedded": Bench, "aws": MotoBench}

# The local store. On the aws backend, only the messages in flight are held there.
_LOCAL = ".tidegate"
_ACCOUNT = "account.json"


def folder_of(version):
    return Path(__file__).with_name(f"format_{version}")


def save(bench, archive):
    """Closes the bench."""
    if isinstance(bench, MotoBench):
        (bench.root / _ACCOUNT).write_text(json.dumps(_read_account(bench), default=_base64))
    bench.close()
    with tarfile.open(archive, "w:xz") as tar:
        for name in (_LOCAL, _ACCOUNT):
            if (bench.root / name).exists():
                tar.add(bench.root / name, name)


def restore(folder, backend, root, now):
    with tarfile.open(folder / f"{backend}.tar.xz") as tar:
        tar.extractall(root, filter="data")
    bench = BENCHES[backend](root, (folder / "tidegate.yaml").read_text("utf-8"), now=now)
    if backend == "aws":
        _fill_account(bench, json.loads((root / _ACCOUNT).read_text()))
    return bench


def _buckets(bench):
    return {"lake": bench.resources.lake_bucket, "state": bench.resources.state_bucket}


def _read_account(bench):
    dynamodb, s3 = bench.clients.store("dynamodb"), bench.clients.store("s3")
    pages = dynamodb.get_paginator("scan").paginate(TableName=bench.resources.table)
    account = {"items": [item for page in pages for item in page["Items"]]}
    for name, bucket in _buckets(bench).items():
        account[name] = {
            found["Key"]: s3.get_object(Bucket=bucket, Key=found["Key"])["Body"].read()
            for found in s3.list_objects_v2(Bucket=bucket).get("Contents", [])
        }
    return account


def _fill_account(bench, account):
    dynamodb, s3 = bench.clients.store("dynamodb"), bench.clients.store("s3")
    for item in account["items"]:
        for value in item.values():
            if "B" in value:
                value["B"] = base64.b64decode(value["B"])
        dynamodb.put_item(TableName=bench.resources.table, Item=item)
    for name, bucket in _buckets(bench).items():
        for key, body in account[name].items():
            s3.put_object(Bucket=bucket, Key=key, Body=base64.b64decode(body))


def _base64(data):
    return base64.b64encode(data).decode()
