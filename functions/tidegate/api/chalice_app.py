"""Chalice, as the operations' API and the webhooks both use it."""

import logging
import threading
import traceback
from typing import Any

from chalice.app import Chalice

from tidegate.errors import TidegateError
from tidegate.observability import logger

# Chalice needs these keys, which a hand-written event may leave out.
_OPTIONAL = dict.fromkeys(("headers", "body", "multiValueQueryStringParameters", "stageVariables"))


class _PerThread(threading.local):
    """An attribute that has a separate value in each thread."""

    def __get__(self, app: object, owner: object) -> Any:
        return self.value

    def __set__(self, app: object, value: object) -> None:
        self.value = value


class App(Chalice):
    """An app that many threads can call at once. Chalice alone would share these two attributes."""

    current_request: Any = _PerThread()
    lambda_context: Any = _PerThread()

    def __init__(self, name: str) -> None:
        super().__init__(name, configure_logs=False, env={})
        # A logger made this way has no parent, so no other handler sees its records.
        self.log = logging.Logger(name)
        self.log.addHandler(_FailureLog())

    def call(
        self, event: dict[str, Any], method: str, route: str, names: dict[str, str], context: object
    ) -> dict[str, Any]:
        """Answers `event` as a request to `route`, whose path parameters are `names`.

        The view finds `context` in `lambda_context`.
        """
        routed = {"resourcePath": route, "httpMethod": method}
        return self(
            _OPTIONAL | event | {"requestContext": routed, "pathParameters": names}, context
        )


class _FailureLog(logging.Handler):
    """Logs what a view raised. Only our own errors are quoted: any other may hold a payload."""

    def emit(self, record: logging.LogRecord) -> None:
        assert record.exc_info
        _, error, frames = record.exc_info
        origin = traceback.extract_tb(frames)[-1]
        reason = f"{type(error).__name__} at {origin.filename}:{origin.lineno}"
        if isinstance(error, TidegateError):
            reason = str(error)
        logger.error("A request failed", request=record.getMessage(), reason=reason)
