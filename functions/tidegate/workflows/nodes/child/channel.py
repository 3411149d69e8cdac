"""Messages between a worker and its child: a line of JSON, then any bytes."""

import json
import threading
from multiprocessing.connection import Connection
from typing import Any

from tidegate.errors import TidegateError


class Channel:
    def __init__(self, descriptor: int) -> None:
        self.connection = Connection(descriptor)
        self._asking = threading.Lock()

    def send(self, head: dict[str, Any], body: bytes = b"") -> None:
        # The standard encoder, since an environment may hold bytes that are not UTF-8.
        self.connection.send_bytes(b"%b\n%b" % (json.dumps(head).encode(), body))

    def receive(self) -> tuple[dict[str, Any], bytes]:
        head, _, body = self.connection.recv_bytes().partition(b"\n")
        return json.loads(head), body

    def ask(self, question: str, about: str = "") -> bytes:
        """The child has no stores of its own: it asks the worker."""
        with self._asking:
            self.send({"question": question, "about": about})
            head, body = self.receive()
        if "error" in head:
            raise TidegateError(head["error"])
        return body
