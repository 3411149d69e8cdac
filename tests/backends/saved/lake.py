"""The records of a saved lake whose Parquet objects disagree, and the work that wrote it.

Release 0.1 typed each object by itself. The archives were made by running this module in that
release's tree (commit e5369c5), with this folder copied in. They are never made again.
"""

import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from moto import mock_aws

import tests.conftest  # noqa: F401 (it sets the dummy keys)
from tests.backends.saved import archives
from tests.support.faults import Crash, intercepted
from tests.support.flows import send_kafka

FOLDER = Path(__file__).with_name("lake_0_1")
SAVED_AT = "2026-01-01T01:30:00Z"


def keyed(prefix, count):
    return ", ".join(f'"{prefix}{n}": {n}' for n in range(count))


# For each sink, the members of each record of each object. They are text, so that numbers keep
# their spelling. These objects lie in the first hour, which is sealed.
SEALED = {
    "drift": [
        [
            '"price": 5, "ref": null, "repo": {"name": "shop", "created_at": 1700000000},'
            '"metadata": {}, "tags": [], "big": 9007199254740993, "code": 7, "never": null,'
            '"owner": {"login": null}, "items": [{"sku": null}], "mixed": {"b": 1.50, "a": null}',
            '"big": 9007199254740992, "code": 8, "mixed": "none", "owner": {"login": null}',
        ],
        [
            '"price": 9.49, "ref": "main", "repo": {"name": "shop", "created_at": "2026-01-01"},'
            '"metadata": {"plan": "pro"}, "tags": ["new"], "big": 1.5, "code": "N/A",'
            '"owner": {"login": "ana", "site": null}, "items": [{"sku": "A", "count": 2}]',
            '"code": 9, "items": [], "mixed": {"b": 1.5}',
        ],
    ],
    "cases": [
        [
            '"id": 1, "Id": 2, "Key": 3, "key": 4, "ref": 5, "Url": 6, "Line": 7, "line_2": 8,'
            '"both": {"id": 9, "Id": 10}, "apart": {"Id": 11}'
        ],
        [
            '"Id": 12, "id": 13, "key": 14, "Key": 15, "Ref": 16, "url": 17, "line_2": 18,'
            '"both": {"Id": 19}, "apart": {"id": 20}, "_rest": {}',
            '"_rest": "mine"',
        ],
    ],
    "wide": [
        ['"amount": 10, "rate": 0.5'],
        [keyed("k", 1000), '"amount": 20, "rate": 9007199254740993', '"amount": 30, "later": "x"'],
    ],
    "crowded": [[f'"scores": {{{keyed("s", 201)}}}'], ['"scores": {"s1": 1.5}']],
    "declared": [
        [
            '"amount": 1.25, "at": "2026-01-01T00:00:01Z", "raw": {"b": 1.10, "a": [1, "x"]},'
            '"place": {"city": "Oslo", "zip": 150}, "extra": 1'
        ],
        ['"amount": 1234567890123456.78, "raw": "text", "place": {"city": "Rome"}, "extra": "one"'],
    ],
    "narrowed": [['"amount": 1.25'] * 4],
    "settled": [['"amount": 1, "few": 1'] + ['"amount": 1'] * 4999, ['"amount": 2'] * 5000],
    "pending": [['"price": 5']],
}
# These lie in the second hour, which is open. `narrowed` has `columns` by now.
OPEN = {
    "drift": [['"price": 7, "ref": null, "metadata": {}, "tags": [], "code": true']],
    "cases": [['"Id": 21, "Ref": 22, "Url": 23, "url": 24']],
    "narrowed": [['"amount": 2']],
}
# The writer of `pending` crashed just after it uploaded the first of its two pending files.
UNPUBLISHED = {
    "pending": [
        ['"price": 6, "note": null'],
        ['"price": 9.49, "note": "pending"'],
        ['"price": 8, "note": "in an open file"'],
    ],
    "drift": [['"price": 0.125, "repo": {"name": "in the journal", "stars": 3}']],
}


def lines(objects, start=0):
    """Each record gets its number in its sink, as `n`."""
    records = (members for each in objects for members in each)
    return [f'{{"n": {n}, {members}}}' for n, members in enumerate(records, start)]


def send(bench, sink, members, start):
    send_kafka(bench, [each.encode() for each in lines([members], start)], pipe=sink, offset=start)


def begin(bench, project):
    counts = dict.fromkeys(SEALED, 0)

    def add(sink, members):
        send(bench, sink, members, counts[sink])
        counts[sink] += len(members)

    def publish(sinks):
        for index in range(max(map(len, sinks.values()))):
            for sink, objects in sinks.items():
                if index < len(objects):
                    add(sink, objects[index])
            bench.advance("6m")

    publish(SEALED)
    bench.advance_to("2026-01-01T01:10Z")
    bench.redeploy(project)
    publish(OPEN)

    bench.advance_to("2026-01-01T01:25Z")
    for members, codec in zip(UNPUBLISHED["pending"], ("zstd", "gzip", "zstd"), strict=True):
        # A change of settings closes a file.
        bench.redeploy(project.replace("compression: zstd", f"compression: {codec}"))
        add("pending", members)
    bench.advance_to("2026-01-01T01:29Z")
    add("drift", *UNPUBLISHED["drift"])
    bench.host.base = intercepted(bench.host.base, _crash_after_upload)
    with suppress(Crash):
        bench.advance_to(SAVED_AT)


def _crash_after_upload(name, proceed, arguments):
    result = proceed()
    if name == "objects.create" and arguments[0].endswith(".parquet"):
        raise Crash
    return result


if __name__ == "__main__":
    project = (FOLDER / "tidegate.yaml").read_text("utf-8")
    for backend, make in archives.BENCHES.items():
        if (archive := FOLDER / f"{backend}.tar.xz").exists():
            sys.exit(f"{archive} holds a release's data, and is never made again")
        with mock_aws(), tempfile.TemporaryDirectory() as root:
            bench = make(Path(root), project.replace("columns: {amount: bigint}", ""))
            begin(bench, project)
            archives.save(bench, archive)
