"""The projects of the migration page, run as they are printed."""

import json
import re

import botocore.session
from botocore.validate import validate_parameters

from tests.integration.test_manual_commands import blocks, follow, sections_of

JOBS = sections_of("migrating.md")


def then(section, *commands):
    """The section, with more commands at its end."""
    return "\n".join([section, "```sh", *commands, "```", ""])


def test_the_airflow_dag(tmp_path):
    section = JOBS["An Airflow DAG"]
    printed = follow(then(section, "tidegate show revenue@20260302T000000Z --json >run"), tmp_path)
    assert "region is not null" in printed
    assert len(re.findall(r"ticket@\S+ .*succeeded", printed)) == 1
    run = json.loads((tmp_path / "run").read_text())
    assert (run["status"], run["params"]) == ("succeeded", {"ds": "2026-03-01"})
    compile(dict(blocks(section))["python"], "dag.py", "exec")


def test_the_kafka_connect_connector(tmp_path):
    section = JOBS["A Kafka Connect S3 connector"]
    follow(section, tmp_path)
    theirs = json.loads(dict(blocks(section))["json"])["config"]
    bucket = tmp_path / ".tidegate" / "buckets" / theirs["s3.bucket.name"]
    assert len(list(bucket.glob(f"topics/{theirs['topics']}/dt=*/hour=*/*.gz"))) == 1


def test_the_firehose_stream(tmp_path):
    section = JOBS["A Firehose stream"]
    assert re.search(r'"reason":.*customer_id.*"kind":"ping"', follow(section, tmp_path))
    firehose = botocore.session.get_session().get_service_model("firehose")
    shape = firehose.operation_model("CreateDeliveryStream").input_shape
    validate_parameters(json.loads(dict(blocks(section))["json"]), shape)
