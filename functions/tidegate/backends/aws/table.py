"""The table, on DynamoDB."""

import json
import os
import zlib
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from botocore.exceptions import ClientError

from tidegate.backends.aws.clients import Clients, as_outage, batches, code_of
from tidegate.backends.limits import check_writes, conflict_over, could_exist
from tidegate.backends.ports import Check, Delete, Due, Expect, Item, Key, Put, Task, Write
from tidegate.times import SECOND_MS

# An index partition takes 1,000 writes a second. The count may rise but never fall.
DUE_SHARDS = 4
EXPIRY_ATTRIBUTE = "expires_s"

# As CreateTable and CloudFormation both spell it. Only items that are due are in the index.
DEFINITION: dict[str, Any] = {
    "BillingMode": "PAY_PER_REQUEST",
    "AttributeDefinitions": [
        {"AttributeName": "pk", "AttributeType": "S"},
        {"AttributeName": "sk", "AttributeType": "S"},
        {"AttributeName": "due_shard", "AttributeType": "N"},
        {"AttributeName": "due_ms", "AttributeType": "N"},
    ],
    "KeySchema": [
        {"AttributeName": "pk", "KeyType": "HASH"},
        {"AttributeName": "sk", "KeyType": "RANGE"},
    ],
    "GlobalSecondaryIndexes": [
        {
            "IndexName": "due",
            "KeySchema": [
                {"AttributeName": "due_shard", "KeyType": "HASH"},
                {"AttributeName": "due_ms", "KeyType": "RANGE"},
            ],
            "Projection": {"ProjectionType": "INCLUDE", "NonKeyAttributes": ["wake"]},
        }
    ],
}

_GET_BATCH_KEYS = 100
_DELETE_BATCH_KEYS = 25
_LAST_CHARACTER = "\U0010ffff"

_CONDITION_FAILED = {"ConditionalCheckFailedException", "ConditionalCheckFailed"}
# The SDK retries none of these. They say nothing of the condition, so they are never a conflict.
_WORTH_REPEATING = {
    "TransactionConflictException",
    "TransactionInProgressException",
    "TransactionConflict",
    "ThrottlingError",
    "ProvisionedThroughputExceeded",
}

Attributes = dict[str, dict[str, Any]]


class DynamoTable:
    def __init__(self, clients: Clients, name: str) -> None:
        self._clients = clients
        self._name = name
        self._label = f"table {name}"

    @property
    def _client(self) -> Any:
        return self._clients.store("dynamodb")

    def get(self, key: Key) -> Item | None:
        if not could_exist(key):
            return None
        with as_outage(self._label):
            found = self._client.get_item(TableName=self._name, Key=_key(key), ConsistentRead=True)
        return _item(found["Item"]) if "Item" in found else None

    def get_many(self, keys: Sequence[Key]) -> dict[Key, Item]:
        items: list[Item] = []
        for batch in batches(_distinct(keys), _GET_BATCH_KEYS):
            wanted = [_key(key) for key in batch]
            while wanted:
                found, wanted = self._get_some(wanted)
                items += map(_item, found)
        return {item.key: item for item in items}

    def _get_some(self, keys: list[Attributes]) -> tuple[list[Attributes], list[Attributes]]:
        """Some of the items, and the keys still to read, which are always fewer."""
        request = {self._name: {"Keys": keys, "ConsistentRead": True}}
        for _ in self._clients.tries(f"a read of {self._label}"):
            with as_outage(self._label):
                reply = self._client.batch_get_item(RequestItems=request)
            left = reply.get("UnprocessedKeys", {}).get(self._name, {}).get("Keys", [])
            if len(left) < len(keys):
                break
        return reply["Responses"].get(self._name, []), left

    def write(self, *writes: Write) -> str:
        check_writes(writes)
        version = os.urandom(8).hex()
        needed = [w for w in writes if not (isinstance(w, Check) and w.expect is Expect.ANYTHING)]
        for _ in self._clients.tries(f"a write to {self._label}"):
            with as_outage(self._label):
                if not needed or self._try_to_write(needed, version):
                    break
        return version

    def _try_to_write(self, writes: Sequence[Write], version: str) -> bool:
        requests = [{"TableName": self._name, **_request(write, version)} for write in writes]
        try:
            match writes:
                case [Put()]:
                    self._client.put_item(**requests[0])
                case [Delete()]:
                    self._client.delete_item(**requests[0])
                case _:
                    actions = [{_action(w): r} for w, r in zip(writes, requests, strict=True)]
                    self._client.transact_write_items(TransactItems=actions)
        except ClientError as error:
            reasons = error.response.get("CancellationReasons")
            codes = [reason.get("Code") for reason in reasons] if reasons else [code_of(error)]
            for write, code in zip(writes, codes, strict=False):
                if code in _CONDITION_FAILED:
                    raise conflict_over(write.key) from None
            if _WORTH_REPEATING.isdisjoint(codes):
                raise
            return False
        return True

    def delete_many(self, keys: Sequence[Key]) -> None:
        for batch in batches(_distinct(keys), _DELETE_BATCH_KEYS):
            requests = [{"DeleteRequest": {"Key": _key(key)}} for key in batch]
            for _ in self._clients.tries(f"a deletion from {self._label}"):
                with as_outage(self._label):
                    reply = self._client.batch_write_item(RequestItems={self._name: requests})
                if not (requests := reply.get("UnprocessedItems", {}).get(self._name, [])):
                    break

    def query(
        self,
        partition: str,
        *,
        prefix: str = "",
        after: str | None = None,
        before: str | None = None,
        reverse: bool = False,
        limit: int | None = None,
    ) -> Iterator[Item]:
        condition = _key_condition(partition, prefix, after, before)
        if condition is None or (limit is not None and limit <= 0):
            return
        request = {**condition, "ConsistentRead": True, "ScanIndexForward": not reverse}
        if limit is not None:
            # DynamoDB's ranges include their ends, and ours do not.
            request["Limit"] = limit + (after is not None) + (before is not None)
        items = map(_item, self._pages(request))
        yield from islice((item for item in items if item.key.sort not in (after, before)), limit)

    def due(self, until_ms: int) -> Iterator[Due]:
        for shard in range(DUE_SHARDS):
            values = {":shard": {"N": str(shard)}, ":until": {"N": str(until_ms)}}
            request = {
                "IndexName": "due",
                "KeyConditionExpression": "due_shard = :shard AND due_ms <= :until",
                "ExpressionAttributeValues": values,
            }
            yield from map(_due, self._pages(request))

    def _pages(self, request: dict[str, Any]) -> Iterator[Attributes]:
        """A page may be empty and still have a next."""
        while True:
            with as_outage(self._label):
                page = self._client.query(TableName=self._name, **request)
            yield from page["Items"]
            if "LastEvaluatedKey" not in page:
                return
            request = {**request, "ExclusiveStartKey": page["LastEvaluatedKey"]}


def _distinct(keys: Sequence[Key]) -> list[Key]:
    return [key for key in dict.fromkeys(keys) if could_exist(key)]


def _key(key: Key) -> Attributes:
    return {"pk": {"S": key.partition}, "sk": {"S": key.sort}}


def _action(write: Write) -> str:
    return "ConditionCheck" if isinstance(write, Check) else type(write).__name__


def _request(write: Write, version: str) -> dict[str, Any]:
    request: dict[str, Any] = {"Key": _key(write.key)}
    if isinstance(write, Put):
        request = {"Item": _attributes(write, version)}
    if write.expect is Expect.ANYTHING:
        return request
    clauses, values = ["attribute_not_exists(pk)"], {}
    if isinstance(write.expect, str):
        clauses, values = ["v = :expected"], {":expected": {"S": write.expect}}
    if isinstance(write, Put):
        # When the SDK repeats a put whose answer was lost, finding our own version is a success.
        clauses.append("v = :own")
        values[":own"] = {"S": version}
    request["ConditionExpression"] = " OR ".join(clauses)
    return request | ({"ExpressionAttributeValues": values} if values else {})


def _attributes(put: Put, version: str) -> Attributes:
    attributes: Attributes = _key(put.key) | {"body": {"B": put.body}, "v": {"S": version}}
    if put.due:
        attributes["due_shard"] = {"N": str(zlib.crc32("".join(put.key).encode()) % DUE_SHARDS)}
        attributes["due_ms"] = {"N": str(put.due.at_ms)}
        attributes["wake"] = {"S": json.dumps(put.due.task, ensure_ascii=False)}
    if put.expires_ms is not None:
        attributes[EXPIRY_ATTRIBUTE] = {"N": str(-(-put.expires_ms // SECOND_MS))}
    return attributes


def _key_condition(
    partition: str, prefix: str, after: str | None, before: str | None
) -> dict[str, Any] | None:
    """The range with both its ends included, or None if it is empty."""
    low = max(prefix, after or "")
    ends = [before, prefix + _LAST_CHARACTER if prefix else None]
    high = min((end for end in ends if end is not None), default=None)
    if high is not None and high <= low:
        return None
    if prefix and after is None and before is None:
        clause, bounds = " AND begins_with(sk, :prefix)", {":prefix": prefix}
    elif low and high:
        clause, bounds = " AND sk BETWEEN :low AND :high", {":low": low, ":high": high}
    elif high:
        clause, bounds = " AND sk <= :high", {":high": high}
    else:
        clause, bounds = (" AND sk >= :low", {":low": low}) if low else ("", {})
    values = {name: {"S": text} for name, text in {":pk": partition, **bounds}.items()}
    return {"KeyConditionExpression": f"pk = :pk{clause}", "ExpressionAttributeValues": values}


def _due(attributes: Attributes) -> Due:
    return Due(int(attributes["due_ms"]["N"]), Task(*json.loads(attributes["wake"]["S"])))


def _item(attributes: Attributes) -> Item:
    key = Key(attributes["pk"]["S"], attributes["sk"]["S"])
    due = _due(attributes) if "due_ms" in attributes else None
    return Item(key, attributes["body"]["B"], attributes["v"]["S"], due)
