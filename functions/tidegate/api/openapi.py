"""The OpenAPI description of a table of routes."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec

from tidegate.api.app import KEY_LENGTH_MAX
from tidegate.api.routes import Error, Given, Route

_REFERENCE = "#/components/schemas/{name}"
_IAM = {
    "type": "apiKey",
    "in": "header",
    "name": "Authorization",
    "description": "AWS Signature Version 4, for the service `execute-api`.",
    "x-amazon-apigateway-authtype": "awsSigv4",
}
_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "A repeat with the same key starts nothing, and gives the first one's result.",
    "schema": {"type": "string", "minLength": 1, "maxLength": KEY_LENGTH_MAX},
}
_REFUSAL = (
    "400: a wrong request. 404: no such name. 409: the state does not allow it. "
    "413: too large. 503: try again."
)


def describe(routes: Sequence[Route]) -> dict[str, Any]:
    bodies = [route.takes for route in routes if _has_body(route)]
    types = list(dict.fromkeys([Error, *(route.gives for route in routes), *bodies]))
    listed, components = msgspec.json.schema_components(types, ref_template=_REFERENCE)
    schemas = dict(zip(types, listed, strict=True))
    paths: dict[str, dict[str, Any]] = {}
    for route in routes:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, schemas)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Tidegate", "version": "1", "description": "Objects may gain fields."},
        "security": [{"iam": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"iam": _IAM},
            "responses": {"Refusal": {"description": _REFUSAL, **_json(schemas[Error])}},
            "schemas": dict(sorted(components.items())),
        },
    }


def _operation(route: Route, schemas: dict[Any, Any]) -> dict[str, Any]:
    parameters: list[dict[str, Any]] = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        for name in re.findall(r"\{(\w+)\}", route.path)
    ]
    parameters += _query(route.takes) if route.method == "GET" else []
    parameters += [_KEY] if route.takes_key else []
    return {
        "operationId": route.name,
        "summary": route.view.__doc__,
        **({"parameters": parameters} if parameters else {}),
        **({"requestBody": _json(schemas[route.takes])} if _has_body(route) else {}),
        "responses": {
            str(route.status): {"description": "The result.", **_json(schemas[route.gives])},
            "default": {"$ref": "#/components/responses/Refusal"},
        },
    }


def _query(takes: type[Given]) -> list[dict[str, Any]]:
    whole = msgspec.json.schema(takes)["$defs"][takes.__name__]
    # A query cannot say null, so an optional field is its first alternative.
    return [
        {"name": name, "in": "query", "schema": schema.get("anyOf", [schema])[0]}
        | ({"required": True} if name in whole["required"] else {})
        for name, schema in whole["properties"].items()
    ]


def _has_body(route: Route) -> bool:
    return route.method == "POST" and route.takes is not Given


def _json(schema: dict[str, Any]) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}
