"""One post to the alerts webhook. Its address is a credential, so no error holds any of it."""

import http.client
import json
import re
import ssl
from contextlib import closing, suppress
from email.utils import parsedate_to_datetime
from html import escape

from tidegate.errors import UnavailableError
from tidegate.project.deployment import WebhookAddress, parse_webhook
from tidegate.project.values import Secret
from tidegate.runtime.alerts import Alert
from tidegate.runtime.invocation import Runtime
from tidegate.times import MINUTE_MS, SECOND_MS, iso, to_ms

_TIMEOUT_S = 5
_LATE_AFTER_MS = 2 * MINUTE_MS
# These refuse one message. Any other answer is about the address, or about the server.
_ABOUT_THE_MESSAGE = (400, 413, 422)
# As Slack's `no_service`. Any other answer may repeat the address.
_ERROR_CODE = re.compile(r"[a-z]+(_[a-z]+)+")
_ERROR_CODE_MAX_BYTES = 64
# Slack takes a bare @here for text, but other servers with its format do not.
_MENTION = re.compile(r"@(?=(all|channel|everyone|here)\b)", re.IGNORECASE)
_AS_PLAIN_TEXT = {"mrkdwn": False, "unfurl_links": False, "unfurl_media": False}


class PostError(UnavailableError):
    """The webhook did not take the message. If it `is_final`, it never will."""

    def __init__(self, reason: str, *, is_final: bool = False, wait_ms: int = 0) -> None:
        super().__init__(reason)
        self.is_final = is_final
        self.wait_ms = wait_ms  # what the server asked for


def post(rt: Runtime, alert: Alert) -> None:
    """Raises `PostError`. This uses http.client, since urllib3 logs a request's path."""
    address = _address(rt)
    body = json.dumps(_body(alert, rt.project.name, rt.stack, rt.now_ms())).encode()
    headers = {"Content-Type": "application/json", "User-Agent": "tidegate"}
    connect = http.client.HTTPSConnection if address.has_tls else http.client.HTTPConnection
    try:
        with closing(connect(address.host, address.port, timeout=_TIMEOUT_S)) as connection:
            connection.request("POST", address.target, body, headers)
            with connection.getresponse() as reply:
                if not 200 <= reply.status < 300:
                    raise _refusal(reply, address, rt.now_ms())
    except (OSError, http.client.HTTPException) as error:
        raise PostError(
            f"the webhook cannot be reached ({_cause(error)}); check its address and its server"
        ) from None


def _body(alert: Alert, project: str, stack: str, now_ms: int) -> dict[str, object]:
    lines = [f"[{project}/{stack}] {alert.subject}", *alert.message.splitlines()]
    if now_ms > alert.raised_ms + _LATE_AFTER_MS:
        lines.append(f"This alert is from {iso(alert.raised_ms)}, and could not be posted then.")
    text = "\n".join(map(_as_text, lines))
    fields = {"kind": alert.kind, "project": project, "stack": stack, "subject": alert.subject}
    return {"text": text, **fields, **_AS_PLAIN_TEXT}


def _as_text(line: str) -> str:
    """Slack reads mentions and links between < and >, and decodes only these three entities."""
    printable = "".join(each if each.isprintable() else " " for each in line)
    return _MENTION.sub("@\N{ZERO WIDTH SPACE}", escape(printable, quote=False))


def _address(rt: Runtime) -> WebhookAddress:
    webhook = rt.project.webhook
    if isinstance(webhook, str) and rt.services.may_post_to(webhook):
        return parse_webhook(webhook)
    if not isinstance(webhook, Secret):
        raise PostError("there is no webhook to post to from here; set alerts.webhook")
    try:
        return parse_webhook(rt.services.secret(webhook.secret))
    except UnavailableError as error:
        raise PostError(str(error)) from None
    except ValueError as error:
        raise PostError(f"the secret {webhook.secret}: {error}") from None


def _refusal(reply: http.client.HTTPResponse, address: WebhookAddress, now_ms: int) -> PostError:
    status, said = reply.status, reply.read(_ERROR_CODE_MAX_BYTES).decode("latin-1").strip()
    is_code = _ERROR_CODE.fullmatch(said) and said not in address.host + address.target
    if status < 400:
        fix = "a redirect is never followed, so give the final address"
    elif status in _ABOUT_THE_MESSAGE:
        fix = "the server must take the JSON that Slack's incoming webhooks do"
    elif status < 500 and status not in (408, 429):
        fix = "check that its address is whole, and has not been revoked"
    else:
        fix = "wait for its server to recover"
    return PostError(
        f"the webhook answered {status}{f' {said}' if is_code else ''}; {fix}",
        is_final=status in _ABOUT_THE_MESSAGE,
        wait_ms=_wait_ms(reply.headers.get("Retry-After", "").strip(), now_ms),
    )


def _wait_ms(retry_after: str, now_ms: int) -> int:
    """The header has seconds, or a date."""
    with suppress(ValueError, OverflowError):
        return round(float(retry_after) * SECOND_MS)
    with suppress(ValueError, OverflowError):
        return to_ms(parsedate_to_datetime(retry_after)) - now_ms
    return 0


def _cause(error: Exception) -> str:
    """Never the error's own text, which may hold the host or what the server sent."""
    if isinstance(error, ssl.SSLError):
        return f"TLS: {getattr(error, 'reason', None) or type(error).__name__}"
    if isinstance(error, TimeoutError):
        return f"no answer in {_TIMEOUT_S} s"
    return getattr(error, "strerror", None) or type(error).__name__
