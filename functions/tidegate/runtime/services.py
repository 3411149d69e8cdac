"""Secrets, alerts and AWS clients for a project that runs locally."""

import os
from collections.abc import Iterable
from typing import Any

from tidegate.backends import keepalive
from tidegate.errors import TidegateError, UnavailableError
from tidegate.observability import logger
from tidegate.project.deployment import parse_webhook
from tidegate.project.values import Secret


class LocalServices:
    def __init__(self) -> None:
        self._clients: dict[tuple[str, int, bool], Any] = {}

    def secret(self, name: str) -> str:
        if not (value := os.environ.get(name)):
            raise UnavailableError(f"the secret {name} is not set; export {name}=... and try again")
        return value

    def client(self, service: str, *, read_timeout_s: int = 60, retry: bool = True) -> Any:
        # Imported here: most local commands never need it, and it is slow to import.
        import boto3
        from botocore.config import Config

        key = (service, read_timeout_s, retry)
        if key not in self._clients:
            retries = {"mode": "standard", "total_max_attempts": 5 if retry else 1}
            config = Config(
                read_timeout=read_timeout_s, retries=retries, **keepalive.BOTOCORE_SETTINGS
            )
            self._clients[key] = boto3.Session().client(service, config=config)
        return self._clients[key]

    def alert(self, subject: str, message: str) -> None:
        logger.warning(f"Alert: {subject}", detail=message)

    def may_post_to(self, webhook: str | Secret) -> bool:
        """A trial must not reach the team's channel unasked. Setting the secret asks for it."""
        if isinstance(webhook, str):
            return parse_webhook(webhook).is_loopback
        try:
            return bool(self.secret(webhook.secret))
        except UnavailableError:
            return False

    def queue_url(self, pipe: str) -> str:
        raise TidegateError(f"pipe {pipe} has no queue until it is deployed; name one in `queue`")

    def consumers(self, pipes: Iterable[str]) -> dict[str, str]:
        return {}

    def is_being_created(self) -> bool:
        return False
