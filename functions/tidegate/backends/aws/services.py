"""Secrets, alerts and clients for a deployed stack."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any

from tidegate.backends.aws import resources
from tidegate.backends.aws.clients import Clients, as_outage
from tidegate.errors import UnavailableError
from tidegate.observability import count, logger
from tidegate.project.values import Secret

_SECRET_MAX_AGE_S = 300
# SNS refuses a longer subject, or one with a line break.
_SUBJECT_MAX_CHARACTERS = 99
_MESSAGE_MAX_CHARACTERS = 50_000
_SHORT_CALL_TIMEOUT_S = 5
_NOT_YET_CREATED = ("CREATE_IN_PROGRESS", "ROLLBACK_IN_PROGRESS")


def secret_id(project: str, stack: str, name: str) -> str:
    return f"{project}/{stack}/{name}"


class AwsServices:
    def __init__(self, clients: Clients, project: str, names: resources.Resources) -> None:
        self._clients = clients
        self._project = project
        self._names = names
        self._outputs: dict[str, str] = {}

    def secret(self, name: str) -> str:
        # Imported here: Powertools' parameters bring in boto3, which most cold starts never need.
        from aws_lambda_powertools.utilities.parameters import GetParameterError

        path = secret_id(self._project, self._names.stack, name)
        try:
            value = self._secrets.get(path, max_age=_SECRET_MAX_AGE_S)
        except GetParameterError as error:
            raise UnavailableError(
                f"the secret {name} cannot be read ({error}); store it in Secrets Manager as {path}"
            ) from None
        if not isinstance(value, str):
            raise UnavailableError(f"the secret {path} is binary; store it as text")
        return value

    def client(self, service: str, *, read_timeout_s: int = 60, retry: bool = True) -> Any:
        return self._clients.general(service, read_timeout_s=read_timeout_s, retry=retry)

    def alert(self, subject: str, message: str) -> None:
        logger.warning(f"Alert: {subject}", detail=message)
        if not (topic := self._names.alerts_topic):
            return
        title = f"[{self._project}/{self._names.stack}] {subject}"
        one_line = "".join(each if each.isprintable() else " " for each in title)
        try:
            with as_outage(topic):
                self.client("sns", read_timeout_s=_SHORT_CALL_TIMEOUT_S).publish(
                    TopicArn=topic,
                    Subject=one_line[:_SUBJECT_MAX_CHARACTERS],
                    Message=f"{title}\n\n{message}"[:_MESSAGE_MAX_CHARACTERS],
                )
        except UnavailableError as error:
            logger.error("An alert was not sent", reason=str(error))
            count(WorkErrors=1)

    def may_post_to(self, webhook: str | Secret) -> bool:
        return True

    def queue_url(self, pipe: str) -> str:
        # Looked up, since a function's 4 KB of variables would limit the number of pipes.
        output, stack = resources.source_queue_output(pipe), self._names.cloudformation_stack
        if output not in self._outputs:
            self._outputs = resources.read_outputs(self._clients, stack) or {}
        if output not in self._outputs:
            raise UnavailableError(f"stack {stack} has no queue for pipe {pipe}; deploy it first")
        return self._outputs[output]

    def consumers(self, pipes: Iterable[str]) -> dict[str, str]:
        # Never cached, since a deployment changes them after it has changed this function.
        outputs = resources.read_outputs(self._clients, self._names.cloudformation_stack) or {}
        named = {pipe: resources.consumer_output(pipe) for pipe in pipes}
        return {pipe: outputs[output] for pipe, output in named.items() if output in outputs}

    def is_being_created(self) -> bool:
        with suppress(UnavailableError):
            stack = resources.describe_stack(self._clients, self._names.cloudformation_stack) or {}
            return stack.get("StackStatus") in _NOT_YET_CREATED
        return False

    @cached_property
    def _secrets(self) -> Any:
        from aws_lambda_powertools.utilities.parameters import SecretsProvider

        client = self.client("secretsmanager", read_timeout_s=_SHORT_CALL_TIMEOUT_S)
        return SecretsProvider(boto3_client=client)
