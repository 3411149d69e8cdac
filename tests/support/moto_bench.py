"""A `Bench` whose ports are the aws backend's, on moto. Use it within `moto.mock_aws`."""

import json
import uuid
from dataclasses import replace
from types import SimpleNamespace

from moto.core import DEFAULT_ACCOUNT_ID
from moto.dynamodb.models import dynamodb_backends
from moto.glue.models import glue_backends
from moto.s3.models import s3_backends
from moto.sqs.models import sqs_backends

from tests.backends.aws.moto_glue import check_versions
from tests.support.bench import Bench
from tidegate.backends.aws.catalog import own_database
from tidegate.backends.aws.clients import Clients
from tidegate.backends.aws.resources import Resources
from tidegate.backends.aws.table import DEFINITION, EXPIRY_ATTRIBUTE
from tidegate.backends.ports import QUEUES, Due, Key, Message, Task
from tidegate.handlers.bootstrap import runtime_on
from tidegate.times import to_datetime

REGION = "us-east-1"


def quick_clients(**options):
    return Clients(region=REGION, pause=lambda seconds: None, **options)


def create_resources(clients):
    """The table, buckets and queues of a new stack named `test`."""
    name = f"test-{uuid.uuid4().hex[:8]}"
    clients.store("dynamodb").create_table(TableName=name, **DEFINITION)
    for bucket in ("lake", "state"):
        clients.store("s3").create_bucket(Bucket=f"{name}-{bucket}")
    urls = {
        queue: clients.store("sqs").create_queue(QueueName=f"{name}-{queue}")["QueueUrl"]
        for queue in QUEUES
    }
    return Resources("test", name, name, f"{name}-lake", f"{name}-state", urls)


def follow_clock(clients, clock, held):
    """moto knows only the wall clock. This dates new objects by `clock` instead, and moves each
    message that SQS accepts to the embedded queue `held`, which counts its delay by `clock`."""

    def remember(params, context, **_):
        context["asked"] = dict(params)

    def date_object(http_response, context, **_):
        if http_response.status_code == 200:
            asked = context["asked"]
            stored = s3_backends[DEFAULT_ACCOUNT_ID]["aws"].get_object(
                asked["Bucket"], asked["Key"]
            )
            stored.last_modified = to_datetime(clock.now_ms()).replace(tzinfo=None)

    def hold_messages(parsed, context, **_):
        name = context["asked"]["QueueUrl"].rpartition("/")[2]
        accepted = {entry["Id"] for entry in parsed.get("Successful", [])}
        entries = [entry for entry in context["asked"]["Entries"] if entry["Id"] in accepted]
        sqs_backends[DEFAULT_ACCOUNT_ID][REGION].get_queue(name)._messages.clear()
        messages = [Message(each["MessageBody"], each["DelaySeconds"] * 1000) for each in entries]
        held.send(name.rpartition("-")[2], messages)

    s3, sqs = clients.store("s3").meta.events, clients.store("sqs").meta.events
    for operation in ("PutObject", "CompleteMultipartUpload"):
        s3.register(f"provide-client-params.s3.{operation}", remember)
        s3.register(f"after-call.s3.{operation}", date_object)
    sqs.register("provide-client-params.sqs.SendMessageBatch", remember)
    sqs.register("after-call.sqs.SendMessageBatch", hold_messages)


class _Foresight:
    """What the host needs to jump the clock, read straight from moto. The tick uses the index."""

    def __init__(self, table, name):
        self._table = table
        self._name = name

    def due(self, until_ms):
        dues = [
            Due(int(item["due_ms"].value), Task(*json.loads(item["wake"].value)))
            for item in self._items_with("due_ms")
        ]
        return iter(sorted(due for due in dues if due.at_ms <= until_ms))

    def next_due_ms(self, after_ms=-1):
        times = [int(item["due_ms"].value) for item in self._items_with("due_ms")]
        return min((time_ms for time_ms in times if time_ms > after_ms), default=None)

    def expire(self, now_ms):
        self._table.delete_many(
            [
                Key(item["pk"].value, item["sk"].value)
                for item in self._items_with(EXPIRY_ATTRIBUTE)
                if int(item[EXPIRY_ATTRIBUTE].value) * 1000 <= now_ms
            ]
        )

    def _items_with(self, attribute):
        items = dynamodb_backends[DEFAULT_ACCOUNT_ID][REGION].get_table(self._name).all_items()
        return [item.attrs for item in items if attribute in item.attrs]


class MotoBench(Bench):
    cli = None

    def __init__(self, root, text, **options):
        super().__init__(root, text, **options)
        host, embedded = self.host, self.host.store
        self.clients = quick_clients()
        self.resources = create_resources(self.clients)
        follow_clock(self.clients, self.clock, embedded.queue)
        aws = runtime_on(self.clients, self.resources, host.base.project, root)
        host.base = replace(
            host.base,
            stack=aws.stack,
            table=aws.table,
            objects=aws.objects,
            catalog=aws.catalog,
            queue=aws.queue,
        )
        host.store = SimpleNamespace(
            table=_Foresight(aws.table, self.resources.table),
            objects=aws.objects,
            queue=embedded.queue,
            close=embedded.close,
        )
        for bucket in {sink.bucket for sink in host.base.project.sinks.values()} - {None}:
            self.clients.store("s3").create_bucket(Bucket=bucket)
        check_versions()
        # Straight in moto, which spares a test with no table from loading Glue's client.
        glue, name = glue_backends[DEFAULT_ACCOUNT_ID][REGION], host.base.project.name
        if (database := own_database(name, aws.stack)) not in glue.databases:
            glue.create_database(database, {"Name": database})
