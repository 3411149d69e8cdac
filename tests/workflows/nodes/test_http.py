import json
import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlencode, urlsplit

import pytest

from tidegate.workflows.nodes.child.http import RESPONSE_MAX_BYTES

AWKWARD = '../"a", "b": 1 &c=é'


class Echo(BaseHTTPRequestHandler):
    """Answers with the request, or with what its query asks for."""

    def answer(self):
        query = {name: value for name, [value] in parse_qs(urlsplit(self.path).query).items()}
        request = {
            "method": self.command,
            "path": self.path,
            "headers": dict(self.headers),
            "body": self.rfile.read(int(self.headers.get("content-length", 0))).decode(),
        }
        body = b"x" * int(query["size"]) if "size" in query else json.dumps(request).encode()
        if "hex" in query:
            body = bytes.fromhex(query["hex"])
        self.send_response(int(query.get("status", 200)))
        self.send_header("Location", query.get("to", ""))
        self.send_header("Content-Type", query.get("type", "application/json"))
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_DELETE = answer

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def url():
    with serving() as address:
        yield address


@pytest.fixture
def call(run, bench):
    bench.services.secrets["KEY"] = "t0p-secret"
    return lambda v=AWKWARD, **settings: run({"http": settings}, params={"v": v})


def test_values_are_encoded_in_the_url(call, url):
    output = call(url=url + "/a/${v}?q=${v}").output
    encoded = "..%2F%22a%22%2C%20%22b%22%3A%201%20%26c%3D%C3%A9"
    assert (output["status"], output["body"]["method"]) == (200, "GET")
    assert output["body"]["path"] == f"/a/{encoded}?q={encoded}"
    assert call("..", url=url + "/a/${v}/b").output["body"]["path"] == "/a/%2E%2E/b"


@pytest.mark.parametrize("body", [{"t": "${v}"}, '{"t": "${v}"}', '{"t": ${v}}'])
def test_values_stay_values_in_json(call, url, body):
    request = call(url=url, body=body).output["body"]
    assert (request["method"], request["headers"]["content-type"]) == ("POST", "application/json")
    assert json.loads(request["body"]) == {"t": AWKWARD}


def test_forms_and_plain_text(call, url):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    request = call(url=url, method="PUT", headers=form, body="t=${v}").output["body"]
    assert (request["method"], parse_qs(request["body"])) == ("PUT", {"t": [AWKWARD]})
    assert call(url=url, body="see ${v}").output["body"]["body"] == f"see {AWKWARD}"


def test_a_value_cannot_add_a_header(call, url):
    assert "line break" in call("a\r\nX-More: 1", url=url, headers={"X-Note": "${v}"}).error


def test_an_error_status_fails_and_its_body_is_logged_without_secrets(call, url):
    outcome = call(url=f"{url}/?status=503", headers={"X-Key": {"secret": "KEY"}})
    assert outcome.error == "the server answered 503 Service Unavailable"
    assert '"x-key": "***"' in outcome.log


def test_headers_follow_a_redirect_only_within_the_origin(call, url):
    headers = {"X-Key": {"secret": "KEY"}}
    same = call(url=f"{url}/?status=302&to=/moved", headers=headers).output["body"]
    assert (same["path"], same["headers"]["x-key"]) == ("/moved", "t0p-secret")
    with serving() as other:
        moved = call(url=f"{url}/?status=302&to={other}/", headers=headers).output["body"]
        assert "x-key" not in moved["headers"]
        assert "redirects the body" in call(url=f"{url}/?status=307&to={other}/", body="a").error


def test_a_file_url_is_refused_even_through_a_redirect(call, url, bench):
    own_file = (bench.root / "tidegate.yaml").as_uri()
    assert "only http" in call(url=own_file).error
    assert "only http" in call(url=f"{url}/?status=302&to={own_file}").error


def test_a_server_that_never_answers_is_timed_out(run):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/"
        assert run({"http": {"url": url}, "timeout": "1s"}).error.startswith("timed out after 1s")


def test_the_response_is_bounded(call, url):
    assert call(url=f"{url}/?size=3").output == {"status": 200, "body": "xxx"}
    assert "over 8MB" in call(url=f"{url}/?size={RESPONSE_MAX_BYTES + 1}").error


@pytest.mark.parametrize(
    ("status", "settings"),
    [
        (301, {"body": "a"}),
        (302, {"body": "a"}),
        (303, {"body": "a"}),
        (301, {"method": "POST"}),
        (303, {"method": "PUT", "body": "a"}),
        (303, {"method": "GET", "body": "a"}),
    ],
)
def test_a_redirect_that_would_change_the_call_fails(call, url, status, settings):
    outcome = call(url=f"{url}/?status={status}&to=/moved?signature=abc", **settings)
    assert f"answered {status}" in outcome.error and f" to {url}/moved;" in outcome.error
    assert outcome.log.count("\n") == 1


@pytest.mark.parametrize(("status", "method"), [(307, "POST"), (308, "POST"), (301, "PUT")])
def test_a_redirect_that_keeps_the_call_is_followed(call, url, status, method):
    request = call(url=f"{url}/?status={status}&to=/moved", method=method, body="a").output["body"]
    assert (request["method"], request["path"], request["body"]) == (method, "/moved", "a")


def test_a_303_after_a_call_with_no_body_is_followed(call, url):
    request = call(url=f"{url}/?status=303&to=/done", method="DELETE").output["body"]
    assert (request["method"], request["path"]) == ("GET", "/done")


def test_a_secret_address_stays_secret_when_it_moves_or_is_quoted(call, url, bench):
    bench.services.secrets["KEY"] = f"{url}/hook/T0KEN?status=301&to=/v2/T0KEN"
    error = call(url={"secret": "KEY"}, body="a").error
    assert url in error and "T0KEN" not in error
    bench.services.secrets["KEY"] = f"{url}/hook/a-much-longer-T0KEN?status=404"
    assert '"path": "***' in (log := call(url={"secret": "KEY"}).log) and "T0KEN" not in log


@pytest.mark.parametrize(
    ("content_type", "data", "body"),
    [
        ("text/plain; charset=ISO-8859-1", b"K\xf6ln", "Köln"),
        ('application/json; Charset="windows-1252"', b'["\x80"]', ["€"]),
        ("application/json; charset=utf-16", '["Köln"]'.encode("utf-16"), ["Köln"]),
        ("application/json; charset=utf8mb4", '["Köln"]'.encode(), ["Köln"]),
        ("application/json", '["Köln"]'.encode("utf-8-sig"), ["Köln"]),
    ],
)
def test_the_response_is_read_in_its_declared_charset(call, url, content_type, data, body):
    query = urlencode({"type": content_type, "hex": data.hex()})
    assert call(url=f"{url}/?{query}").output["body"] == body
