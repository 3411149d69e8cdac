import hashlib
import json
import re

import pytest

from tidegate.api.project import ALL_ROUTES
from tidegate_ops.console.app import ASSETS, Console
from tidegate_ops.console.designer.routes import designer_routes

DISABLE = "/api/pipes/p/disable"


def state(browser):
    return json.loads(browser.send("GET", "/api/pipes/p").body)["state"]


@pytest.mark.parametrize("path", ["/", "/js/main.js", "/api/stats"])
@pytest.mark.parametrize(
    "headers",
    [
        {"host": "example.com:8000", "origin": None},
        {"host": "127.0.0.1.example.com", "origin": "http://127.0.0.1.example.com"},
        {"host": None, "origin": None},
        {"origin": "https://example.com"},
        {"origin": "http://127.0.0.1:9000"},
        {"origin": "null"},
    ],
)
def test_a_foreign_host_or_origin_is_refused(browser, path, headers):
    assert browser.send("GET", path, **headers).status == 403
    assert browser.send("POST", DISABLE, **headers).status == 403
    assert state(browser) == "enabled"


@pytest.mark.parametrize("host", ["localhost:9000", "[::1]:8000", "127.0.0.1"])
def test_any_name_of_loopback_will_do_and_the_pages_own_files_need_no_token(browser, host):
    assert browser.send("GET", "/api/stats", host=host, origin=None).status == 200
    assert browser.send("GET", "/", host=host, origin=None, authorization=None).status == 200


@pytest.mark.parametrize("authorization", [None, "Bearer ", "Bearer wrong", "Bearer é"])
def test_no_route_answers_without_the_token(browser, authorization):
    for route in (*ALL_ROUTES, *designer_routes(browser.bench.host)):
        path = re.sub(r"\{\w+\}", "p", route.path)
        for method in ("GET", "HEAD", "POST"):
            answer = browser.send(method, path, authorization=authorization)
            assert (answer.status, b"token" in answer.body) == (403, True), (method, path)
    assert state(browser) == "enabled"


def test_the_link_for_starting_a_browser_gives_the_token_once(browser):
    ticket = browser.console.one_time_link("http://127.0.0.1:1").partition("#ticket=")[2]
    given = {"authorization": f"Bearer {ticket}"}
    assert browser.send("GET", "/api/stats", **given).status == 403
    assert browser.send("POST", "/token", authorization=None).status == 403
    answer = browser.send("POST", "/token", **given)
    assert json.loads(answer.body) == {"token": browser.console.token}
    assert browser.send("POST", "/token", **given).status == 403


def test_the_token_is_only_in_the_link(browser):
    token = browser.console.token
    assert browser.console.link("http://127.0.0.1:1") == f"http://127.0.0.1:1/#token={token}"
    assert token.encode() not in browser.send("GET", "/").body
    assert browser.post(DISABLE)["state"] == "disabled"


def test_a_body_that_was_too_large_to_read_is_not_taken_for_an_empty_one(browser):
    assert browser.send("POST", DISABLE, too_large=True).status == 413


@pytest.mark.parametrize("path", ["/../app.py", "/%2e%2e/app.py", "/js", "/vendor/refresh.sh"])
def test_only_assets_are_served(browser, path):
    assert browser.send("GET", path).status == 404


@pytest.mark.parametrize("path", ["/", "/api/stats", "/nothing"])
def test_every_answer_confines_the_browser(browser, path):
    headers = browser.send("GET", path).headers
    assert headers["Content-Security-Policy"].startswith("default-src 'none'; script-src 'self';")
    assert "unsafe" not in headers["Content-Security-Policy"]
    assert headers["X-Content-Type-Options"] == "nosniff"


def test_a_stacks_console_has_no_designer(browser):
    browser.console = Console(lambda: browser.bench.rt, lambda: None)
    browser.post("/designer/open", 404)


def test_no_script_turns_text_into_markup():
    for path in (ASSETS / "js").rglob("*.js"):
        assert not re.search(r"(inner|outer|Adjacent)HTML|document\.write", path.read_text()), path


def test_the_vendored_files_are_as_they_were_released():
    folder = ASSETS / "vendor" / "dagre"
    sums = dict(line.split()[::-1] for line in (folder / "SHA256SUMS").read_text().splitlines())
    assert {"LICENSE", "dagre.esm.js"} <= sums.keys()
    assert sums == {name: hashlib.sha256((folder / name).read_bytes()).hexdigest() for name in sums}
