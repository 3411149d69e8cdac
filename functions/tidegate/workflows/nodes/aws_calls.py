"""Calls to the AWS services that a node names. Their faults are the node's, not an outage."""

from collections.abc import Iterator
from contextlib import contextmanager

from botocore.exceptions import BotoCoreError, ClientError, HTTPClientError
from botocore.exceptions import ConnectionError as NoConnectionError

from tidegate.workflows.nodes.contract import NodeError


class ServiceError(NodeError):
    def __init__(self, message: str, *, code: str, passing: bool) -> None:
        super().__init__(message)
        self.code = code
        self.passing = passing  # the same call may well work later


@contextmanager
def calling(service: str) -> Iterator[None]:
    try:
        yield
    except ClientError as error:
        code = error.response.get("Error", {}).get("Code", "")
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        passing = status >= 500 or status == 429 or "Throttl" in code or "TooMany" in code
        fix = "; grant it in `runtime.policies`" if "AccessDenied" in code else ""
        raise ServiceError(
            f"{service} refused: {error}{fix}", code=code, passing=passing
        ) from error
    except BotoCoreError as error:
        raise ServiceError(
            f"{service} could not be called: {error}",
            code=type(error).__name__,
            passing=isinstance(error, HTTPClientError | NoConnectionError),
        ) from error
