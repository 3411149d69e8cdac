"""The delivery function: drains inboxes, and pushes due batches to their targets."""

from tidegate.handlers.queue_worker import handle, handler

__all__ = ["handle", "handler"]
