"""Which pipes are polled, and what the table remembers of each one's poller."""

import msgspec

from tidegate.backends import stored
from tidegate.backends.ports import Key
from tidegate.backends.stored import Stored
from tidegate.project.sources import KafkaSource, Source, needs_poller, placeholder_of
from tidegate.runtime import Runtime

POLLERS = "pollers"


class Progress(msgspec.Struct, frozen=True):
    """What a reader knows once all that it has read is committed."""

    caught_up_ms: int = 0  # all that the source held at this time is committed
    bookmark: bytes = b""  # for the next reader of the same source
    finished: bool = False  # there will never be more to read


class Poller(msgspec.Struct, frozen=True):
    project: str = ""  # the digest of the project that may poll; any other's poller ends
    origin: str = ""  # the digest of the place that `progress` is about
    progress: Progress = Progress()
    failures: int = 0  # in a row
    problem: str = ""  # the last of them


def is_polled(rt: Runtime, source: Source) -> bool:
    """A laptop has no event source mapping, so there Kafka is polled too."""
    is_local_kafka = rt.stack == "local" and isinstance(source, KafkaSource)
    return (needs_poller(source) or is_local_kafka) and not placeholder_of(source)


def read_poller(rt: Runtime, pipe: str) -> Stored[Poller]:
    return stored.load_or(rt.table, Key(POLLERS, pipe), Poller())
