"""Kinesis events, as Lambda delivers them."""

from tests.connectors.support import (
    b64,
)
from tidegate.connectors.kinesis.source import records
from tidegate.project.source_types.aws import KinesisSource

FIRST_SEQUENCE = 49590338271490256608559692538361571095921575989136588898


def kinesis_event(*bodies):
    return {
        "Records": [
            {
                "eventID": f"shardId-000000000006:{number}",
                "kinesis": {"sequenceNumber": str(number), "partitionKey": "7", "data": b64(body)},
            }
            for number, body in enumerate(bodies, FIRST_SEQUENCE)
        ]
    }


def record_of_clicks(shard, number, arrived_ms, body):
    fields = {"sequenceNumber": number, "partitionKey": "k", "data": b64(body)}
    fields["approximateArrivalTimestamp"] = arrived_ms / 1000
    event = {"Records": [{"eventID": f"{shard}:{number}", "kinesis": fields}]}
    return records(KinesisSource(type="kinesis", stream="clicks"), event)[0]
