"""The sink writer: folds staged pieces, publishes objects and seals periods."""

from tidegate.handlers.queued import handle, handler

__all__ = ["handle", "handler"]
