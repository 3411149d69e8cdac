"""Asks AWS whether a resource exists, with a call that changes nothing."""

from typing import NamedTuple

from botocore.exceptions import ClientError

from tidegate.backends.aws.clients import Clients, as_outage, code_of
from tidegate.project.addresses import queue_name

_MISSING = {
    *("404", "NoSuchBucket", "NotFound", "NotFoundException", "ResourceNotFoundException"),
    *("AWS.SimpleQueueService.NonExistentQueue", "QueueDoesNotExist"),
}


class Kind(NamedTuple):
    noun: str
    service: str
    call: str
    parameter: str  # of the call, which takes the name
    takes_short_name: bool = False  # only the last part of an ARN or a URL

    def has(self, clients: Clients, name: str) -> bool:
        """Raises `UnavailableError` if AWS will not say. A secret that is being deleted is gone."""
        given = {self.parameter: queue_name(name) if self.takes_short_name else name}
        with as_outage(f"{self.noun} {name}"):
            client = clients.general(self.service, read_timeout_s=20)
            try:
                reply = getattr(client, self.call)(**given)
            except ClientError as error:
                # SQS has one code for a missing queue and for one that the caller may not see.
                if code_of(error) not in _MISSING or "do not have access" in str(error):
                    raise
                return False
        return not reply.get("DeletedDate")


BUCKET = Kind("bucket", "s3", "head_bucket", "Bucket")
TABLE = Kind("table", "dynamodb", "describe_table", "TableName", takes_short_name=True)
QUEUE = Kind("queue", "sqs", "get_queue_url", "QueueName", takes_short_name=True)
SECRET = Kind("secret", "secretsmanager", "describe_secret", "SecretId")
TOPIC = Kind("topic", "sns", "get_topic_attributes", "TopicArn")


def exists(clients: Clients, noun: str, name: str) -> bool:
    """For what outlives a stack."""
    [kind] = (each for each in (BUCKET, TABLE, QUEUE, SECRET) if each.noun == noun)
    return kind.has(clients, name)
