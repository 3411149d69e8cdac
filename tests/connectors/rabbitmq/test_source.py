"""Amazon MQ's records."""

import pytest

from tests.connectors.support import (
    CITY,
    LATIN,
    LATIN_JSON,
    b64,
    landed,
    one_pipe,
)
from tidegate.handlers.consumer import handle


@pytest.mark.parametrize(
    "props",
    [
        {"contentType": "application/json" + LATIN, "contentEncoding": "identity"},
        {"contentType": "application/json", "contentEncoding": "ISO-8859-1"},
    ],
)
def test_a_body_is_read_in_its_charset_and_a_binary_header_is_marked(project, props):
    bench = project(one_pipe("rabbitmq"))
    props = props | {"headers": {"span": {"bytes": [-1]}}}
    entry = {"basicProperties": props, "data": b64(LATIN_JSON)}
    handle(bench.rt, "in", {"rmqMessagesByQueue": {"orders::/": [entry]}})
    [event] = landed(bench)
    assert event["data"]["body"] == CITY
    listed = [{"name": "span", "value": "/w==", "encoding": "base64"}]
    assert event["data"]["props"]["headerList"] == listed
