"""Kinesis's records."""

from tests.connectors.kinesis.events import FIRST_SEQUENCE, kinesis_event
from tests.connectors.support import (
    FLAKY,
    FLAKY_FILES,
    one_pipe,
)
from tidegate.handlers.consumer import handle


def test_kinesis_names_the_sequence_numbers_that_must_come_again(project):
    bench = project(one_pipe("kinesis", pipe=FLAKY), files=FLAKY_FILES)
    failures = handle(bench.rt, "in", kinesis_event("a", "later", "c"))["batchItemFailures"]
    assert [int(each["itemIdentifier"]) - FIRST_SEQUENCE for each in failures] == [1, 2]
