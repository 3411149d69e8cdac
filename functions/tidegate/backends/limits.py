"""AWS's limits, checked before a call so that both backends refuse the same things."""

from collections.abc import Sequence

from tidegate.backends import ports
from tidegate.backends.ports import ConflictError, Key, Message, Put, TooLargeError, Write

# Attribute names, the version and the due fields count towards an item's size too.
_ITEM_OVERHEAD_BYTES = 128


def check_writes(writes: Sequence[Write]) -> None:
    _at_most("a transaction's writes", len(writes), ports.TRANSACTION_MAX_WRITES)
    if len({write.key for write in writes}) < len(writes):
        raise ValueError("a transaction names one item twice")
    total_bytes = 0
    for write in writes:
        partition_bytes, sort_bytes = (len(part.encode()) for part in write.key)
        if not partition_bytes or not sort_bytes:
            raise ValueError("a key has an empty part")
        _at_most("a partition key's bytes", partition_bytes, ports.PARTITION_KEY_MAX_BYTES)
        _at_most("a sort key's bytes", sort_bytes, ports.SORT_KEY_MAX_BYTES)
        size_bytes = partition_bytes + sort_bytes + _ITEM_OVERHEAD_BYTES
        if isinstance(write, Put):
            size_bytes += len(write.body)
            size_bytes += len("".join(write.due.task).encode()) if write.due else 0
        _at_most(f"the bytes of item {write.key.partition}", size_bytes, ports.ITEM_MAX_BYTES)
        total_bytes += size_bytes
    _at_most("a transaction's bytes", total_bytes, ports.TRANSACTION_MAX_BYTES)


def check_object_key(key: str) -> None:
    _at_most("an object key's bytes", len(key.encode()), ports.OBJECT_KEY_MAX_BYTES)


def check_message(message: Message) -> None:
    _at_most("a message's bytes", len(message.body.encode()), ports.MESSAGE_MAX_BYTES)
    _at_most("a message's delay in ms", message.delay_ms, ports.DELAY_MAX_MS)


def could_exist(key: Key) -> bool:
    """A key may come from what a person typed, and DynamoDB refuses even to look for some."""
    partition, sort = (len(part.encode(errors="replace")) for part in key)
    return 0 < partition <= ports.PARTITION_KEY_MAX_BYTES and 0 < sort <= ports.SORT_KEY_MAX_BYTES


def conflict_over(key: Key) -> ConflictError:
    return ConflictError(f"{key.partition} was changed by another writer; try again")


def _at_most(what: str, amount: int, limit: int) -> None:
    if amount > limit:
        raise TooLargeError(f"{what} come to {amount:,}, and the limit is {limit:,}")
