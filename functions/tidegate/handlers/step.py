"""The step function: starts scheduled runs, and runs their nodes."""

from tidegate.handlers.queued import handle, handler

__all__ = ["handle", "handler"]
