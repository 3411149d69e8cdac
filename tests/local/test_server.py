"""The server, over real sockets on loopback."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import pytest

from tests.connectors.support import counts, landed, one_pipe
from tidegate.connectors.http.request import BODY_MAX_BYTES
from tidegate.errors import TidegateError
from tidegate_ops.local.gateway import with_hooks
from tidegate_ops.local.server import Response, Server


def console(request):
    if request.path == "/broken":
        raise RuntimeError("a bug")
    return Response(200, request.path.encode())


@pytest.fixture
def bench(project):
    return project(one_pipe("http", "methods: [POST, HEAD], allow: {cidrs: [127.0.0.1]}"))


@pytest.fixture
def server(bench):
    with Server(0) as server, server.serving(with_hooks(lambda: bench.rt, console)):
        yield server


def connect(server):
    return closing(HTTPConnection(*server.server_address, timeout=60))


def ask(connection, method="POST", path="/hooks/in", body=b"1", **headers):
    connection.request(method, path, body, headers)
    response = connection.getresponse()
    return response.status, response.read()


def test_one_connection_carries_many_kinds_of_request(bench, server):
    with connect(server) as connection:
        status, body = ask(connection, path="/hooks/in?a=1&a=%C3%A9", Note="é".encode())
        kept = connection.sock
        assert ask(connection, body=iter([b'{"n"', b": 1}"]))[0] == 202
        assert ask(connection, "HEAD", body=None) == (202, b"")
        assert ask(connection, "PUT")[0] == 405
        assert ask(connection, path="/hooks/in/more")[0] == 404
        assert ask(connection, "GET", "/broken")[0] == 500
        assert ask(connection, "GET", "/runs") == (200, b"/runs")
        assert connection.sock is kept
    events = {event["id"]: event["data"] for event in landed(bench)}
    first = events.pop(json.loads(body)["id"])
    assert (status, first["queryString"], first["headers"]["note"]) == (202, {"a": ["1", "é"]}, "é")
    assert sorted(str(data["body"]) for data in events.values()) == ["None", "{'n': 1}"]


def test_the_peer_and_the_protocol_are_the_true_ones(bench, server):
    bench.redeploy(one_pipe("http", "allow: {cidrs: [10.45.12.0/24]}"))
    with connect(server) as connection:
        assert b"127.0.0.1 is not" in ask(connection, **{"X-Forwarded-For": "10.45.12.1"})[1]
        bench.redeploy(one_pipe("http", "protocols: [https]"))
        assert ask(connection, **{"X-Forwarded-Proto": "https"})[0] == 403


@pytest.mark.parametrize("chunked", [False, True])
def test_a_caller_that_sends_too_much_reads_its_413(bench, server, chunked):
    body = b"x" * (2 * BODY_MAX_BYTES)
    with connect(server) as connection:
        assert ask(connection, body=iter([body]) if chunked else body)[0] == 413
    assert counts(bench) == {"rejected": 1}


def expecting(path, length):
    head = f"POST {path} HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: {length}"
    return head.encode() + b"\r\n\r\n"


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (expecting("/hooks/in", 1), b"100"),
        (expecting("/hooks/in", 10**12), b"413"),
        (expecting("/hooks/other", 10**12), b"404"),
        (b"POST /hooks/in HTTP/1.0\r\nContent-Length: 1\r\n\r\n1", b"202"),
        (b"not http\r\n\r\n", b"400"),
    ],
)
def test_the_first_answer(server, sent, status):
    with socket.create_connection(server.server_address, timeout=60) as raw:
        raw.sendall(sent)
        assert raw.recv(1024).split()[1] == status


def test_a_body_that_is_cut_short_is_not_stored(bench, server):
    with socket.create_connection(server.server_address, timeout=60) as raw:
        raw.sendall(b"POST /hooks/in HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n123")
        raw.shutdown(socket.SHUT_WR)
        assert raw.recv(1024).split()[1] == b"400"
    assert counts(bench) == {}


def test_64_connections_each_get_their_own_answers(bench, server):
    def caller(number):
        with connect(server) as connection:
            bodies = [f"{number}-{turn}" for turn in range(3)]
            return [(json.loads(ask(connection, body=body)[1])["id"], body) for body in bodies]

    with ThreadPoolExecutor(64) as callers:
        answered = dict(pair for pairs in callers.map(caller, range(64)) for pair in pairs)
    assert len(answered) == 192
    assert {event["id"]: event["data"]["body"] for event in landed(bench)} == answered


def test_it_listens_on_loopback_and_a_busy_port_is_a_clear_error(server):
    assert server.server_address[0] == "127.0.0.1"
    with pytest.raises(TidegateError, match=f"port {server.port} is in use; .*--port"):
        Server(server.port)
