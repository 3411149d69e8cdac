"""A threaded HTTP/1.1 server on loopback. It knows nothing of what it serves."""

import errno
import json
import socket
import socketserver
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from urllib.parse import parse_qs

import h11

from tidegate.connectors.http.request import BODY_MAX_BYTES
from tidegate.connectors.source import text_of
from tidegate.errors import TidegateError
from tidegate.observability import logger

HOST = "127.0.0.1"
CONNECTIONS_MAX = 512

_IDLE_S = 60
_LINGER_S = 2
_READ_BYTES = 256 * 1024
_STOP_POLL_S = 0.05


@dataclass(frozen=True)
class Request:
    method: str
    path: str  # as it was sent, not percent-decoded
    query: dict[str, list[str]]
    headers: dict[str, list[str]]  # names in lower case
    body: bytes
    peer: str  # the address at the other end of the connection
    # The body is over BODY_MAX_BYTES, so `body` is empty. The app answers 413, or sooner refuses.
    too_large: bool = False

    def header(self, name: str) -> str:
        return ", ".join(self.headers.get(name, ()))


@dataclass(frozen=True)
class Response:
    status: int
    body: bytes = b""
    headers: Mapping[str, str] = field(default_factory=dict)


App = Callable[[Request], Response]


def error_response(status: int, reason: str) -> Response:
    body = json.dumps({"error": reason}).encode()
    return Response(status, body, {"Content-Type": "application/json"})


class Server(socketserver.ThreadingTCPServer):
    """It has its port once it is made, and answers within `serving`."""

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = CONNECTIONS_MAX

    def __init__(self, port: int) -> None:
        try:
            super().__init__((HOST, port), _Connection)
        except OSError as error:
            cause = "is in use" if error.errno == errno.EADDRINUSE else f"is barred ({error})"
            raise TidegateError(
                f"port {port} {cause}; name another with --port, or --port 0 for any free one"
            ) from None
        self.app: App = lambda request: error_response(503, "the server is starting")
        self.slots = threading.BoundedSemaphore(CONNECTIONS_MAX)

    @property
    def port(self) -> int:
        return int(self.server_address[1])

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"

    @contextmanager
    def serving(self, app: App) -> Iterator[None]:
        self.app = app
        threading.Thread(target=self.serve_forever, args=(_STOP_POLL_S,), daemon=True).start()
        try:
            yield
        finally:
            # Connections that are kept alive outlive the listener.
            self.app = lambda request: error_response(503, "the server is stopping")
            self.shutdown()


class _Connection(socketserver.BaseRequestHandler):
    server: Server
    request: socket.socket

    def handle(self) -> None:
        self._http = h11.Connection(h11.SERVER)
        # An OSError means that the caller went away, or fell silent.
        with suppress(OSError):
            self.request.settimeout(_IDLE_S)
            self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self.server.slots.acquire(blocking=False):
                try:
                    self._converse()
                finally:
                    self.server.slots.release()
            else:
                self._send(error_response(503, "too many connections; try again"), last=True)
            self._linger()

    def _converse(self) -> None:
        try:
            while isinstance(head := self._next(), h11.Request):
                request = self._read(head)
                response = self._answer(request)
                self._send(response, last=request.too_large, head_only=request.method == "HEAD")
                if self._http.states != {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}:
                    return
                self._http.start_next_cycle()
        except h11.RemoteProtocolError as error:
            self._send(error_response(error.error_status_hint, "this is not HTTP/1.1"), last=True)

    def _next(self) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            self._http.receive_data(self.request.recv(_READ_BYTES))
        return event

    def _read(self, head: h11.Request) -> Request:
        headers: dict[str, list[str]] = {}
        for name, value in head.headers:
            headers.setdefault(name.decode(), []).append(text_of(value))
        too_large = int(headers.get("content-length", ["0"])[0]) > BODY_MAX_BYTES
        body = None if too_large else self._read_body()
        path, _, query = head.target.decode().partition("?")
        return Request(
            method=head.method.decode(),
            path=path,
            query=parse_qs(query, keep_blank_values=True),
            headers=headers,
            body=body or b"",
            peer=self.client_address[0],
            too_large=body is None,
        )

    def _read_body(self) -> bytes | None:
        """None as soon as a chunked body passes the limit."""
        if self._http.they_are_waiting_for_100_continue:
            go_on = h11.InformationalResponse(status_code=100, headers=[], reason=b"Continue")
            self.request.sendall(self._http.send(go_on))
        body = bytearray()
        while isinstance(event := self._next(), h11.Data):
            body += event.data
            if len(body) > BODY_MAX_BYTES:
                return None
        return bytes(body)

    def _answer(self, request: Request) -> Response:
        try:
            return self.server.app(request)
        except Exception as error:
            logger.exception("A request failed", reason=f"{type(error).__name__}: {error}")
            return error_response(500, "the request failed; see the server's output")

    def _send(self, response: Response, *, last: bool, head_only: bool = False) -> None:
        headers = [*response.headers.items(), ("Content-Length", str(len(response.body)))]
        if last:
            headers.append(("Connection", "close"))
        reason = HTTPStatus(response.status).phrase.encode()
        data = self._http.send(
            h11.Response(status_code=response.status, headers=headers, reason=reason)
        )
        if not head_only:
            data += self._http.send(h11.Data(data=response.body))
        self.request.sendall(data + self._http.send(h11.EndOfMessage()))

    def _linger(self) -> None:
        """Closing with a body still coming would reset the connection, and hide our answer."""
        self.request.shutdown(socket.SHUT_WR)
        self.request.settimeout(_LINGER_S)
        until = time.monotonic() + _LINGER_S
        while self.request.recv(_READ_BYTES) and time.monotonic() < until:
            pass
