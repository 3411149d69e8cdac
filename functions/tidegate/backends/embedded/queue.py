"""The queues, in SQLite."""

from collections.abc import Sequence
from typing import NamedTuple

from tidegate.backends.embedded.database import Database
from tidegate.backends.limits import check_message
from tidegate.backends.ports import Clock, Message


class Received(NamedTuple):
    queue: str
    body: str


class EmbeddedQueue:
    """A message is gone once it is taken. It is only a hint, so the tick repairs a lost one."""

    def __init__(self, database: Database, clock: Clock) -> None:
        self._database = database
        self._clock = clock

    def send(self, queue: str, messages: Sequence[Message]) -> None:
        for message in messages:
            check_message(message)
        now_ms = self._clock.now_ms()
        with self._database.transaction() as connection:
            connection.executemany(
                "insert into messages (queue, body, visible_ms) values (?, ?, ?)",
                [(queue, message.body, now_ms + message.delay_ms) for message in messages],
            )

    def take(self, queues: Sequence[str], limit: int) -> list[Received]:
        """The oldest messages that are visible now."""
        select = (
            "select id, queue, body from messages "
            f"where visible_ms <= ? and queue in ({', '.join('?' * len(queues))}) "
            "order by visible_ms, id limit ?"
        )
        values = (self._clock.now_ms(), *queues)
        if not self._database.read(select, (*values, 1)):
            return []
        with self._database.transaction() as connection:
            rows = connection.execute(select, (*values, limit)).fetchall()
            connection.executemany("delete from messages where id = ?", [row[:1] for row in rows])
        return [Received(*row[1:]) for row in rows]

    def next_visible_ms(self, after_ms: int = -1) -> int | None:
        select = "select min(visible_ms) from messages where visible_ms > ?"
        [(visible_ms,)] = self._database.read(select, (after_ms,))
        return None if visible_ms is None else int(visible_ms)
