"""Counts what AWS would bill, from the requests and replies at botocore's edge."""

import time
from collections import Counter

_S3_AS_PUT = (
    "PutObject",
    "ListObjectsV2",
    "CreateMultipartUpload",
    "UploadPart",
    "CompleteMultipartUpload",
)
_MEMORY_GB = {"tick": 0.5}


class Meter:
    def __init__(self, clients):
        self.units = Counter()
        self._due = {}
        self._calls = 0
        for service in ("dynamodb", "s3", "sqs"):
            events = clients.store(service).meta.events
            events.register("provide-client-params", self._remember)
            events.register("after-call", getattr(self, f"_{service}"))

    def invoke(self, kind, call):
        """An invocation is billed for all its time, waits included."""
        calls, began = self._calls, time.perf_counter()
        result = call()
        if self._calls > calls:
            self.units["lambda requests"] += 1
            self.units["lambda GB-seconds"] += (time.perf_counter() - began) * _MEMORY_GB.get(
                kind, 1
            )
        return result

    def _remember(self, params, context, **_):
        self._calls += 1
        context["asked"] = params

    def _s3(self, model, **_):
        if not model.name.startswith("Delete"):
            self.units["s3 puts" if model.name in _S3_AS_PUT else "s3 gets"] += 1

    def _sqs(self, **_):
        # The send, and at worst a receive and a delete of its own.
        self.units["sqs requests"] += 3

    def _dynamodb(self, model, parsed, context, **_):
        asked = context["asked"]
        if model.name in ("PutItem", "DeleteItem"):
            self._write(asked, 1)
        elif model.name == "TransactWriteItems":
            for action in asked["TransactItems"]:
                self._write(*action.values(), 2)
        elif model.name == "BatchWriteItem":
            for request in next(iter(asked["RequestItems"].values())):
                self._write(request["DeleteRequest"], 1)
        elif model.name == "BatchGetItem":
            self.units["table reads"] += len(next(iter(asked["RequestItems"].values()))["Keys"])
        else:
            items = parsed.get("Items") or [parsed.get("Item", {})]
            self.units["table reads"] += 1 + sum(map(_size_bytes, items)) // 4096

    def _write(self, request, factor):
        item = request.get("Item") or request["Key"]
        self.units["table writes"] += factor * (1 + _size_bytes(item) // 1024)
        key = (item["pk"]["S"], item["sk"]["S"])
        before, self._due[key] = self._due.get(key), item.get("due_ms")
        if before != self._due[key]:
            # The index loses one row and gains another.
            self.units["table writes"] += bool(before) + bool(self._due[key])


def _size_bytes(item):
    return sum(len(name) + len(*value.values()) for name, value in item.items())
