"""Chalice, as the operations' API and the webhooks both use it."""

import threading
from typing import Any

from chalice.app import Chalice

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
        # Chalice logs what a view raises to the logger of this name, which is a child of ours.
        super().__init__(name, configure_logs=False, env={})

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
