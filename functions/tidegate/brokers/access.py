"""Client libraries, logins, and what a broker's failure looks like to the rest of Tidegate."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.util import find_spec
from urllib.parse import unquote, urlsplit

import msgspec

from tidegate.errors import TidegateError
from tidegate.project.addresses import checked_url
from tidegate.project.sources import Address, Auth, Source, client_extra
from tidegate.project.values import Secret
from tidegate.runtime import Runtime

TIMEOUT_S = 10

_REASON_MAX_CHARACTERS = 400
_MODULE_OF_EXTRA = {
    "kafka": "confluent_kafka",
    "mqtt": "paho",
    "mysql": "pymysqlreplication",
    "rabbitmq": "pika",
    "rocketmq": "rocketmq",
}


class BrokerError(TidegateError):
    """A broker, or a service that the project names, failed or refused."""


@dataclass(frozen=True)
class Login:
    username: str
    password: str = field(repr=False)


@dataclass(frozen=True)
class Server:
    scheme: str
    host: str
    port: int | None
    path: str
    login: Login | None


def require_client(place: Source | Address) -> None:
    extra = client_extra(place)
    if extra and not find_spec(_MODULE_OF_EXTRA[extra]):
        raise BrokerError(
            f"the {extra} client is not installed; install Tidegate with its {extra} extra, "
            f"as in pip install '.[{extra}]'"
        )


@contextmanager
def talking_to(what: str) -> Iterator[None]:
    """Some clients raise bare `Exception`, so nothing narrower would do."""
    try:
        yield
    except TidegateError:
        raise
    except Exception as error:
        reason = " ".join((str(error) or repr(error)).split())[:_REASON_MAX_CHARACTERS]
        raise BrokerError(f"{what}: {reason}") from error


def login_of(rt: Runtime, auth: Auth | None, username: str | None = None) -> Login | None:
    """`username` is one from a URL. With a username, the secret may be the password alone."""
    if auth is None:
        return None
    text = rt.services.secret(auth.secret)
    if auth.username:
        return Login(auth.username, text)
    try:
        return msgspec.json.decode(text, type=Login)
    except msgspec.DecodeError:
        if username:
            return Login(username, text)
        raise BrokerError(
            f"the secret {auth.secret} is not a login; "
            'set it to {"username": "...", "password": "..."}'
        ) from None


def server_at(
    rt: Runtime, url: str | Secret, auth: Auth | None, schemes: tuple[str, ...]
) -> Server:
    if isinstance(url, Secret):
        name = url.secret
        try:
            url = checked_url(rt.services.secret(name).strip(), schemes)
        except ValueError as error:
            raise BrokerError(f"in the secret {name}, {error}") from None
    parts = urlsplit(url)
    username = unquote(parts.username or "")
    in_url = Login(username, unquote(parts.password or "")) if username else None
    login = login_of(rt, auth, username) or in_url
    return Server(parts.scheme, parts.hostname or "", parts.port, unquote(parts.path), login)
