"""A server on loopback that stands in for one of Slack's incoming webhooks."""

import html
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from tidegate.runtime.alerts import POST

TOKEN = "xq7Zk2pLw9"
PATH = f"/services/T01/B02/{TOKEN}"


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        slack, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        slack.calls += 1
        status, text, headers = slack.replies.pop(0) if slack.replies else slack.usual_reply
        if self.path != PATH or self.headers["Content-Type"] != "application/json":
            status, text = 404, "no_service"
        if status == 200:
            slack.messages.append(json.loads(body))
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(text)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


class Slack(HTTPServer):
    """It holds its port, and refuses connections until it is started."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler, bind_and_activate=False)
        self.server_bind()
        self.url = f"http://127.0.0.1:{self.server_port}{PATH}"
        self.messages, self.calls, self.is_up = [], 0, False
        self.replies, self.usual_reply = [], (200, "ok", {})

    def start(self):
        self.server_activate()
        self.is_up = True
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    @property
    def kinds(self):
        return [each["kind"] for each in self.messages]

    @property
    def subjects(self):
        return [each["subject"] for each in self.messages]


@contextmanager
def stand_in():
    with Slack() as slack:
        try:
            yield slack
        finally:
            if slack.is_up:
                slack.shutdown()


def as_shown(message):
    """What a reader sees. It fails on anything that Slack would make a mention, link or style."""
    assert not re.search(r"[<>]|&(?!amp;|lt;|gt;)|@(here|channel|everyone)", message["text"])
    assert [message[key] for key in ("mrkdwn", "unfurl_links", "unfurl_media")] == [False] * 3
    return html.unescape(message["text"]).replace("\u200b", "")


def is_to_post(bench):
    return POST in [due.task for due in bench.rt.table.due(10**13)]
