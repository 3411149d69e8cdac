"""Where a batch goes after its last attempt."""

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from tidegate.backends.ports import Write
from tidegate.connectors.producer import Outgoing, forward
from tidegate.delivery.targets import order_key
from tidegate.errors import TidegateError
from tidegate.journal import failures
from tidegate.journal.cursors import Batch
from tidegate.journal.prepared import Failure, Item
from tidegate.observability import logger
from tidegate.project.sources import Address
from tidegate.runtime.invocation import Runtime
from tidegate.times import iso


def send(
    rt: Runtime, pipe: str, target: str, batch: Batch, items: Sequence[Item], to: Address | None
) -> list[Write]:
    """Forward the dead letters, or return the write that stores them.

    The built-in store also takes what `to` refuses, so that a second outage loses nothing.
    """
    now_ms, error = rt.now_ms(), batch.error
    if to:
        about = {"pipe": pipe, "target": target, "error": error}
        details = about | {"attempts": batch.attempts, "time": iso(now_ms)}
        encode, group = msgspec.json.encode, order_key(batch)
        letters = [
            Outgoing(item.id, encode(details | {"event": msgspec.Raw(item.body)}), group)
            for item in items
        ]
        try:
            # A crash just after this forwards them again: dead letters are sent at least once.
            forward(rt, to, letters)
        except TidegateError as refusal:
            logger.warning("Dead letters go to the built-in store instead", reason=str(refusal))
        else:
            return []
    letter = Failure("dead", "", now_ms, error, target, b"", batch.partition, batch.attempts)
    dead = [replace(letter, id=item.id, content=item.body, origin=item.origin) for item in items]
    return [failures.keep(rt, pipe, dead)]
