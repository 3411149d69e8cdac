"""The options are read off the caller's own socket, while a loopback server holds its call."""

import os
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tidegate.backends.aws.clients import Clients
from tidegate.runtime.services import LocalServices
from tidegate.workflows.nodes.child import http

IDLE = getattr(socket, "TCP_KEEPIDLE", None) or socket.TCP_KEEPALIVE


def options_of(address):
    for descriptor in map(int, os.listdir("/dev/fd")):  # noqa: PTH208
        with (
            suppress(OSError),
            socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM) as own,
        ):
            if own.getsockname() == address:
                return {
                    "on": bool(own.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)),
                    "idle_s": own.getsockopt(socket.IPPROTO_TCP, IDLE),
                    "no_delay": bool(own.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)),
                }
    return None


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.seen = options_of(self.client_address)
        self.send_response(200)
        self.end_headers()


def invoke(client):
    client("lambda", read_timeout_s=900, retry=False).invoke(FunctionName="f")


@pytest.mark.parametrize(
    "call",
    [
        lambda _: invoke(Clients().general),
        lambda _: invoke(LocalServices().client),
        lambda url: http.call(None, {"method": "POST", "url": url, "body": None, "headers": {}}),
    ],
    ids=["deployed", "local", "http node"],
)
def test_a_silent_call_is_kept_alive_within_a_nat_gateway_s_350_s(call, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("AWS_ENDPOINT_URL", url)
        threading.Thread(target=server.handle_request, daemon=True).start()
        call(url)
    assert server.seen == {"on": True, "idle_s": 60, "no_delay": True}
