import json

import pytest

from tidegate_ops.console.app import Console
from tidegate_ops.local.server import Request

PROJECT = """\
name: shop  # kept
pipes:
  p: {source: {type: http}, to: [{workflow: w}]}
workflows:
  w:
    nodes:
      a: {python: "jobs:a"}
"""


class Browser:
    """Sends what the console's own page would, unless a header is given. None leaves one out."""

    def __init__(self, bench, console):
        self.bench = bench
        self.console = console

    def send(self, method, path, body=None, *, too_large=False, **headers):
        usual = {
            "host": "127.0.0.1:8000",
            "origin": "http://127.0.0.1:8000",
            "authorization": f"Bearer {self.console.token}",
        }
        given = {name: [value] for name, value in (usual | headers).items() if value is not None}
        data = b"" if body is None else json.dumps(body).encode()
        return self.console(Request(method, path, {}, given, data, "127.0.0.1", too_large))

    def post(self, path, status=200, **body):
        response = self.send("POST", path, body)
        assert response.status == status, response.body
        return json.loads(response.body)


@pytest.fixture
def browser(project):
    bench = project(PROJECT, files={"jobs.py": "def a(ctx):\n    return 1\n"})
    return Browser(bench, Console.local(bench.host))
