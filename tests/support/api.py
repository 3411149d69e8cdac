"""Calls the API as the gateway would, and holds each answer to the OpenAPI description.

`python -m tests.support.api` rewrites docs/openapi.json.
"""

import json
from typing import NamedTuple
from urllib.parse import parse_qs, quote

from chalice.local import RouteMatcher
from jsonschema import Draft202012Validator

from tests.support.outside import REPOSITORY
from tidegate.api.openapi import describe
from tidegate.api.project import ALL_ROUTES
from tidegate.handlers.api import handle

DESCRIPTION = json.loads(json.dumps(describe(ALL_ROUTES)))
DESCRIPTION_FILE = REPOSITORY / "docs" / "openapi.json"

_MATCHER = RouteMatcher(list(DESCRIPTION["paths"]))
# Closed, so that a field which the description lacks fails the test.
_SCHEMAS = {
    name: schema | {"additionalProperties": False}
    for name, schema in DESCRIPTION["components"]["schemas"].items()
}


class Answer(NamedTuple):
    status: int
    text: str
    headers: dict

    @property
    def json(self):
        return json.loads(self.text)


def call(rt, method, target, body=None, headers=None):
    path, _, query = target.partition("?")
    event = {
        "httpMethod": method,
        "path": path,
        "pathParameters": {"proxy": path.removeprefix("/api/")},
        "headers": headers,
        "multiValueQueryStringParameters": parse_qs(query) or None,
        "body": body if body is None or isinstance(body, str) else json.dumps(body),
    }
    response = handle(rt, event)
    answer = Answer(response["statusCode"], response["body"], response["headers"])
    if answer.status >= 400:
        assert list(answer.json) == ["error"]
    else:
        _hold_to_description(method, path, answer)
    return answer


def _hold_to_description(method, path, answer):
    responses = DESCRIPTION["paths"][_MATCHER.match_route(path).route][method.lower()]["responses"]
    schema = responses[str(answer.status)]["content"]["application/json"]["schema"]
    Draft202012Validator(schema | {"components": {"schemas": _SCHEMAS}}).validate(answer.json)


class Api:
    """For calls that should succeed. It gives their JSON."""

    def __init__(self, bench):
        self.bench = bench

    def get(self, target):
        return self._succeeding("GET", target)

    def post(self, target, body=None, headers=None):
        return self._succeeding("POST", target, body, headers)

    def pages(self, target):
        pages = [self.get(target)]
        while cursor := pages[-1]["next"]:
            pages.append(self.get(f"{target}&cursor={quote(cursor)}"))
        return [page["items"] for page in pages]

    def _succeeding(self, *request):
        answer = call(self.bench.rt, *request)
        assert answer.status < 300, answer.text
        return answer.json


if __name__ == "__main__":
    DESCRIPTION_FILE.write_text(json.dumps(DESCRIPTION, indent=1) + "\n")
