"""The sink writer: buffers staged blocks, publishes objects and seals periods."""

from tidegate.handlers.queue_worker import handle, handler

__all__ = ["handle", "handler"]
