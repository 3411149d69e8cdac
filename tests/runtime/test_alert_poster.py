"""Stored alerts are posted in order, whatever the server answers."""

import json
import ssl

import pytest

from tests.runtime.slack import TOKEN, as_shown, is_to_post, stand_in
from tests.support.certificates import make_certificates
from tests.support.faults import Crash, crashing
from tidegate.runtime.alert_poster import WAITING_MAX, post_waiting, read_backlog
from tidegate.runtime.alerts import POST, alert, alert_hourly


@pytest.fixture
def bench(project, slack):
    text = "name: shop\nalerts: {webhook: {secret: SLACK}}"
    return project(text, secrets={"SLACK": slack.url})


def raise_some(bench, amount, kind="run_failed"):
    for number in range(amount):
        alert(bench.rt, kind, f"{kind} {number}", "why")
        bench.clock.time_ms += 1


def test_a_poster_that_dies_is_replaced(bench, slack):
    slack.start()
    raise_some(bench, 2)
    with pytest.raises(Crash):
        post_waiting(crashing(bench.rt, 3)[0], POST)
    assert slack.subjects == ["run_failed 0"]
    bench.advance("16m")
    assert slack.subjects == ["run_failed 0", "run_failed 1"]


@pytest.mark.parametrize("retry_after", ["90", "Thu, 01 Jan 2026 00:01:30 GMT"])
def test_retry_after_holds_back_new_alerts_too(bench, slack, retry_after):
    slack.start().replies = [(429, "rate_limited", {"Retry-After": retry_after})]
    alert(bench.rt, "run_failed", "first", "why")
    bench.advance("30s")
    alert(bench.rt, "pipe_blocked", "second", "why")
    bench.advance("59s")
    assert slack.calls == 1
    bench.advance("1s")
    assert slack.subjects == ["first", "second"]


def test_a_flood_is_paced_and_counted_and_hides_no_other_kind(bench, slack):
    slack.start()
    raise_some(bench, 120)
    raise_some(bench, 1, "pipe_blocked")
    bench.advance("0s")
    assert slack.calls == 10
    bench.advance("2m")
    assert slack.subjects[:WAITING_MAX] == [f"run_failed {n}" for n in range(WAITING_MAX)]
    assert slack.kinds[-2:] == ["pipe_blocked", "alerts_missed"]
    assert f"{120 - slack.kinds.count('run_failed')} run_failed." in slack.messages[-1]["text"]


def test_reminders_do_not_pile_up_and_a_day_s_wait_ends_in_a_count(bench, slack):
    slack.start().usual_reply = (404, "no_service", {})
    for _ in range(3):
        alert_hourly(bench.rt, "source_failing", "Pipe p cannot read its source", "why")
        bench.advance("1h")
    assert len(read_backlog(bench.rt).waiting) == 1
    bench.advance("2d")
    assert 90 < slack.calls < 110
    assert not is_to_post(bench)
    [told] = [text for subject, text in bench.services.alerts if "webhook is failing" in subject]
    assert "answered 404 no_service; check that its address is whole" in told
    slack.usual_reply = (200, "ok", {})
    raise_some(bench, 1)
    bench.advance("0s")
    assert slack.kinds == ["run_failed", "alerts_missed"]
    assert "1 source_failing" in slack.messages[1]["text"]


def test_a_message_that_is_refused_holds_up_no_other(bench, slack):
    slack.start().replies = [(400, "invalid_payload", {})]
    raise_some(bench, 2)
    bench.advance("0s")
    assert slack.subjects == ["run_failed 1", "Some alerts were not posted"]


def test_a_redirect_is_not_followed_and_no_answer_is_repeated(bench, slack, logs):
    with stand_in() as other:
        slack.start().replies = [(307, slack.url, {"Location": other.start().url})]
        raise_some(bench, 1)
        bench.advance("0s")
        assert (other.calls, "answered 307; a redirect is never" in logs()) == (0, True)
    assert TOKEN not in logs()


def test_a_mended_secret_gets_what_waited(bench, slack, logs):
    bench.services.secrets["SLACK"] = json.dumps({"url": slack.start().url})
    raise_some(bench, 1)
    bench.advance("1m")
    assert "the secret SLACK: it is not one http(s) URL" in logs()
    bench.services.secrets["SLACK"] = f"\ufeff{slack.url.replace('http', 'HTTP')}\r\n"
    bench.advance("2m")
    assert (slack.calls, TOKEN in logs()) == (1, False)


def test_a_certificate_must_be_trusted(bench, slack, tmp_path, monkeypatch):
    made, context = make_certificates(tmp_path), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(made.certificate, made.key)
    slack.socket = context.wrap_socket(slack.socket, server_side=True)
    bench.services.secrets["SLACK"] = slack.start().url.replace("http:", "https:")
    monkeypatch.setenv("SSL_CERT_FILE", str(made.other_ca))
    raise_some(bench, 1)
    bench.advance("0s")
    assert "TLS: CERTIFICATE_VERIFY_FAILED" in read_backlog(bench.rt).error
    monkeypatch.setenv("SSL_CERT_FILE", str(made.ca))
    bench.advance("5s")
    assert slack.calls == 1


def test_long_and_unprintable_text_is_posted(bench, slack):
    slack.start()
    alert(bench.rt, "sink_failing", "two\nlines", "\x1b[1m\udc80\r\n" + "\xe9" * 100_000)
    bench.advance("0s")
    title, first, rest = as_shown(slack.messages[0]).split("\n")
    assert (title, first, rest[-4:]) == ("[shop/local] two lines", " [1m?", "\xe9...")
    assert len(rest) < 3000
