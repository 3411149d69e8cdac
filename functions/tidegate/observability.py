"""Structured logs and metrics. Neither may carry a payload or a secret."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from aws_lambda_powertools import Logger
from aws_lambda_powertools.metrics import EphemeralMetrics, MetricUnit

NAMESPACE = "Tidegate"

logger = Logger(service="tidegate")

_metered_stack: ContextVar[str | None] = ContextVar("metered_stack", default=None)
_subjects: ContextVar[dict[str, str] | None] = ContextVar("subjects", default=None)


@contextmanager
def about(**subjects: str) -> Iterator[None]:
    """Logs and metrics within carry these keys: `pipe`, `sink`, `workflow`, `run`, `node`."""
    outer = _subjects.get() or {}
    token = _subjects.set(outer | subjects)
    logger.thread_safe_append_keys(**subjects)
    try:
        yield
    finally:
        _subjects.reset(token)
        logger.thread_safe_remove_keys(subjects)
        logger.thread_safe_append_keys(**outer)


@contextmanager
def metered(stack: str) -> Iterator[None]:
    """Metrics are printed only within this, which a deployed handler enters."""
    token = _metered_stack.set(stack)
    try:
        yield
    finally:
        _metered_stack.reset(token)


def count(**amounts: int) -> None:
    """Print metrics. The stack is their one dimension, since each further one is billed."""
    stack = _metered_stack.get()
    if stack is None or not any(amounts.values()):
        return
    metrics = EphemeralMetrics(namespace=NAMESPACE, service="tidegate")
    metrics.add_dimension("stack", stack)
    for subject, name in (_subjects.get() or {}).items():
        metrics.add_metadata(subject, name)
    for name, amount in amounts.items():
        if amount:
            metrics.add_metric(name, MetricUnit.Count, amount)
    metrics.flush_metrics()
