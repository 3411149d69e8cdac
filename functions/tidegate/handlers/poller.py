"""The poller: reads brokers that Lambda has no mapping for, and probes sources for seals."""

from tidegate.handlers.queue_worker import handle, handler

__all__ = ["handle", "handler"]
