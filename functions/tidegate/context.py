"""What a `python` node's function is called with."""

from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from functools import cached_property
from typing import Any


class Context:
    """One attempt of one node. The input, outputs and records are fetched when they are used."""

    def __init__(
        self,
        *,
        params: dict[str, Any],
        nodes: Mapping[str, Any],
        scheduled_time: datetime,
        run_id: str,
        attempt: int,
        read_input: Callable[[], Any],
        read_view: Callable[[str], Iterator[Any]],
    ) -> None:
        self.params = params
        """The workflow's parameters, and over them the node's."""
        self.nodes = nodes
        """The output of each ancestor, by name."""
        self.scheduled_time = scheduled_time
        """In the workflow's time zone."""
        self.run_id = run_id
        self.attempt = attempt
        """From 1."""
        self._read_input = read_input
        self._read_view = read_view

    @cached_property
    def input(self) -> Any:
        """What started the run: a pipe's batch of events, or the JSON given by hand."""
        return self._read_input()

    def read(self, view: str) -> Iterator[Any]:
        """The rows of a view in `read`, or this run's records of a sink in `after`, one by one."""
        return self._read_view(view)
