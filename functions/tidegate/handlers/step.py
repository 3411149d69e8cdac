"""The step function: starts scheduled runs, and runs their nodes."""

from tidegate.handlers.queue_worker import handle, handler

__all__ = ["handle", "handler"]
