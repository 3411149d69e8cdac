import io
import json
import time
from copy import deepcopy
from types import SimpleNamespace

import pytest
from botocore.awsrequest import AWSResponse
from botocore.exceptions import ReadTimeoutError
from urllib3 import HTTPResponse


class Edge:
    """Faults between botocore and moto, so that the SDK's parsing and retries are real."""

    def __init__(self, clients):
        self._clients = clients

    def on(self, event, operation, handler):
        self._events(operation).register(f"{event}.{operation}", handler)

    def _events(self, operation):
        service = operation.partition(".")[0]
        if service == "glue":
            return self._clients.general(service, read_timeout_s=20).meta.events
        return self._clients.store(service).meta.events

    def refuse(self, operation, code, *, status=400, times=1, when=None, **fields):
        """The next `times` requests, or those for which `when()`, never reach moto."""
        chances = iter(range(times))

        def answer(request, **_):
            if not (when() if when else next(chances, None) is not None):
                return None
            request.url = "https://refused.invalid/"  # so that moto leaves it alone
            body = json.dumps({"__type": code, "message": code, **fields})
            if operation.startswith("s3"):
                body = f"<Error><Code>{code}</Code></Error>"
            raw = HTTPResponse(io.BytesIO(body.encode()), preload_content=False)
            return AWSResponse(request.url, status, {}, raw)

        self.on("before-send", operation, answer)

    def lose_answer(self, operation, *, times=1, when=None):
        """moto does the work, and then the read times out."""
        chances = iter(range(times))

        def time_out(request, event_name, **_):
            chosen = event_name.startswith(f"before-send.{operation}")
            if chosen and (when() if when else next(chances, None) is not None):
                raise ReadTimeoutError(endpoint_url=request.url)

        self._events(operation).register_last("before-send", time_out)

    def serve_in_part(self, operation, hold_back, report):
        """`hold_back(params)` takes entries out of each call, and `report` names them after it."""

        def before(params, context, **_):
            params.update(deepcopy(params))
            context["held"] = hold_back(params)

        def after(parsed, context, **_):
            if context["held"]:
                parsed.update(report(context["held"]))

        self.on("before-parameter-build", operation, before)
        self.on("after-call", operation, after)


@pytest.fixture
def edge_of(monkeypatch):
    no_waiting = SimpleNamespace(sleep=lambda seconds: None, time=time.time)
    monkeypatch.setattr("botocore.endpoint.time", no_waiting)
    return lambda bench: Edge(bench.clients)


@pytest.fixture
def bench(aws_project):
    return aws_project("name: faults")


@pytest.fixture
def edge(edge_of, bench):
    return edge_of(bench)
