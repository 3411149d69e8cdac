"""Lets every entry point answer `tidegate doctor`, which invokes it directly."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import msgspec

from tidegate.errors import TidegateError
from tidegate.runtime import self_test
from tidegate.runtime.self_test import PROBE

Handler = Callable[[Any, Any], Any]


def answers_probes(handler: Handler) -> Handler:
    """No sender can pose as the doctor: every trigger puts what it was sent under its own keys."""

    @wraps(handler)
    def either(event: Any, context: Any) -> Any:
        if isinstance(event, dict) and PROBE in event:
            request = msgspec.convert(event[PROBE], self_test.Request)
            return {PROBE: msgspec.to_builtins(_answer(request, context))}
        return handler(event, context)

    return either


def _answer(request: self_test.Request, context: Any) -> self_test.Answer:
    # Imported here: local commands import the handlers, and have no use for boto3.
    from tidegate.handlers.bootstrap import lambda_runtime

    try:
        with lambda_runtime(context) as rt:
            return self_test.answer(rt, request)
    except TidegateError as error:
        return self_test.Answer("start", str(error))
