"""The tick function, which a schedule invokes each minute."""

from typing import Any

from tidegate.environment import lambda_runtime
from tidegate.runtime import Runtime
from tidegate.tick import tick


def handler(event: dict[str, Any], context: Any) -> None:
    with lambda_runtime(context) as rt:
        handle(rt)


def handle(rt: Runtime) -> None:
    tick(rt)
