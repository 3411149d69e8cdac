"""Asks AWS whether a resource exists, with a call that changes nothing."""

from typing import Any, NamedTuple

from botocore.exceptions import ClientError

from tidegate.backends.aws.clients import Clients, as_outage, code_of
from tidegate.project.addresses import queue_name

_MISSING = {
    *("404", "NoSuchBucket", "NotFound", "NotFoundException", "ResourceNotFoundException"),
    *("AWS.SimpleQueueService.NonExistentQueue", "QueueDoesNotExist", "EntityNotFoundException"),
}


class Store(NamedTuple):
    """Something that outlives a stack."""

    kind: str  # `table`, `bucket`, `queue`, `secret`, `database` or `glue-table`
    name: str  # a queue's is its URL, and a Glue table's DATABASE.NAME


class Kind(NamedTuple):
    noun: str
    service: str
    call: str
    parameter: str  # of the call, which takes the name
    takes_short_name: bool = False  # only the last part of an ARN or a URL

    def has(self, clients: Clients, name: str) -> bool:
        """Raises `UnavailableError` if AWS will not say. A secret that is being deleted is gone."""
        reply = self.describe(clients, name)
        return reply is not None and not reply.get("DeletedDate")

    def describe(self, clients: Clients, name: str) -> dict[str, Any] | None:
        given = {self.parameter: queue_name(name) if self.takes_short_name else name}
        with as_outage(f"{self.noun} {name}"):
            client = clients.general(self.service, read_timeout_s=20)
            try:
                return dict(getattr(client, self.call)(**given))
            except ClientError as error:
                # SQS has one code for a missing queue and for one that the caller may not see.
                if code_of(error) not in _MISSING or "do not have access" in str(error):
                    raise
                return None


BUCKET = Kind("bucket", "s3", "head_bucket", "Bucket")
TABLE = Kind("table", "dynamodb", "describe_table", "TableName", takes_short_name=True)
QUEUE = Kind("queue", "sqs", "get_queue_url", "QueueName", takes_short_name=True)
SECRET = Kind("secret", "secretsmanager", "describe_secret", "SecretId")
TOPIC = Kind("topic", "sns", "get_topic_attributes", "TopicArn")
DATABASE = Kind("database", "glue", "get_database", "Name")


def exists(clients: Clients, noun: str, name: str) -> bool:
    """For what outlives a stack."""
    [kind] = (each for each in (BUCKET, TABLE, QUEUE, SECRET) if each.noun == noun)
    return kind.has(clients, name)
