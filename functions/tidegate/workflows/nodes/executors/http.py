"""The `http` node. The call is made in the child, where even a slow drip can be timed out."""

import re

from tidegate.events import exact_json
from tidegate.project.nodes import HttpCall
from tidegate.project.values import Secret
from tidegate.workflows.definition.variables import (
    VARIABLE,
    Scope,
    render_text,
    render_tree,
    render_url,
    render_value,
)
from tidegate.workflows.nodes.child_pool import run_in_child
from tidegate.workflows.nodes.contract import NodeError, Outcome, Succeeded
from tidegate.workflows.nodes.supervision import Supervisor

_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


def start(supervisor: Supervisor) -> Outcome:
    call, scope = supervisor.attempt.node.http, supervisor.attempt.scope
    assert call
    headers = {"user-agent": "tidegate"}
    for name, value in call.headers.items():
        secret = isinstance(value, Secret)
        text = supervisor.reveal(value).strip() if secret else render_text(str(value), scope)
        if _CONTROL.search(text):
            raise NodeError(f"header {name} holds a line break or another control character")
        headers[name.lower()] = text
    body = None
    if call.body is not None:
        body, content_type = _body(call, headers.get("content-type", ""), scope)
        headers.setdefault("content-type", content_type)
    implied = "GET" if body is None else "POST"
    url = call.url
    address = supervisor.reveal(url).strip() if isinstance(url, Secret) else render_url(url, scope)
    task = {
        "url": address,
        "is_url_secret": isinstance(url, Secret),
        "method": call.method if "method" in call.model_fields_set else implied,
        "headers": headers,
        "body": body,
    }
    return Succeeded(run_in_child(supervisor, "http:call", task))


def _body(call: HttpCall, content_type: str, scope: Scope) -> tuple[str, str]:
    """The body and its type. In text that is JSON or a form, values are escaped to match."""
    body = call.body
    if not isinstance(body, str):
        return exact_json.dumps(render_tree(body, scope)).decode(), "application/json"
    if VARIABLE.fullmatch(body):
        value = render_value(body, scope)
        if isinstance(value, str) and "json" not in content_type.lower():
            return value, "text/plain; charset=utf-8"
        return exact_json.dumps(value).decode(), "application/json"
    if "x-www-form-urlencoded" in content_type.lower():
        return render_url(body, scope), content_type
    if "json" in content_type.lower() or (not content_type and _is_json_template(body)):
        return _render_json(body, scope), "application/json"
    return render_text(body, scope), "text/plain; charset=utf-8"


def _is_json_template(text: str) -> bool:
    try:
        return isinstance(exact_json.loads(VARIABLE.sub("0", text)), dict | list)
    except ValueError:
        return False


def _render_json(text: str, scope: Scope) -> str:
    """Inside a string a value is escaped, and outside it is one JSON value."""

    def replace(found: re.Match[str]) -> str:
        if found[0].startswith('"'):
            return render_text(found[0], scope, lambda v: exact_json.dumps(v).decode()[1:-1])
        return exact_json.dumps(render_value(found[0], scope)).decode()

    return re.sub(rf'"(?:{VARIABLE.pattern}|\\.|[^"\\])*+"|{VARIABLE.pattern}', replace, text)
