"""Calls to the AWS services that a node names. Their faults are the node's, not an outage."""

from collections.abc import Iterator
from contextlib import contextmanager

from botocore.exceptions import BotoCoreError, ClientError, HTTPClientError
from botocore.exceptions import ConnectionError as NoConnectionError

from tidegate.workflows.nodes.contract import NodeError


class ServiceError(NodeError):
    def __init__(self, message: str, code: str, is_transient: bool) -> None:
        super().__init__(message)
        self.code = code
        self.is_transient = is_transient


@contextmanager
def calling(service: str) -> Iterator[None]:
    try:
        yield
    except ClientError as error:
        code = error.response.get("Error", {}).get("Code", "")
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        is_transient = status >= 500 or status == 429 or "Throttl" in code or "TooMany" in code
        fix = "; grant it in `runtime.policies`" if "AccessDenied" in code else ""
        raise ServiceError(f"{service} refused: {error}{fix}", code, is_transient) from error
    except BotoCoreError as error:
        is_transient = isinstance(error, HTTPClientError | NoConnectionError)
        message = f"{service} could not be called: {error}"
        raise ServiceError(message, type(error).__name__, is_transient) from error
