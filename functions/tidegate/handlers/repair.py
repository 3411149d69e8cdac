"""The repair worker: carries out replays and erasures."""

from tidegate.handlers.queue_worker import handle, handler

__all__ = ["handle", "handler"]
