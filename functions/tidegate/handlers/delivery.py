"""The delivery function: drains inboxes, and pushes due batches to their targets."""

from tidegate.handlers.queued import handle, handler

__all__ = ["handle", "handler"]
