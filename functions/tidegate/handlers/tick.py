"""The tick function, which a schedule invokes each minute."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

from tidegate.connectors import health
from tidegate.handlers.doctor import answers_probes
from tidegate.observability import count
from tidegate.runtime.invocation import Runtime
from tidegate.runtime.self_test import note_tick
from tidegate.runtime.tasks import TICK_MS
from tidegate.runtime.tick import enqueue_due, is_too_early, reconcile_if_changed


def _reconciler(module: str) -> Callable[[Runtime], None]:
    """Imported on first use: most ticks find the project unchanged."""
    return lambda rt: resolve_name(f"tidegate.{module}:reconcile")(rt)


# Each makes the due items that the project needs, and is safe to repeat.
_RECONCILERS = (
    _reconciler("operations.deployed"),
    _reconciler("workflows.dependencies.lineage"),
    _reconciler("sinks.reconciler"),
    _reconciler("intake.poller"),
    _reconciler("workflows.triggers.scheduler"),
)


@answers_probes
def handler(event: dict[str, Any], context: Any) -> None:
    # Imported here: local commands call `handle`, and have no use for boto3.
    from tidegate.handlers.bootstrap import lambda_runtime

    with lambda_runtime(context) as rt:
        if not is_too_early(rt):
            handle(rt)
            note_tick(rt)


def handle(rt: Runtime, *, ahead_ms: int = TICK_MS) -> None:
    reconcile_project(rt)
    enqueue_due(rt, ahead_ms)
    count(Ticks=1)
    health.monitor(rt)


def reconcile_project(rt: Runtime) -> None:
    """Start the schedules, sinks and pollers of a project that is new or has changed."""
    reconcile_if_changed(rt, _RECONCILERS)
