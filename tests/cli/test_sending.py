import json
from dataclasses import replace

import pytest

from tests.sources.support import FLAKY, FLAKY_FILES, counts, landed, one_pipe, set_aside
from tidegate.operations.pipes import pipe_stats, resume, set_enabled
from tidegate.pipes.journal import read_head
from tidegate_ops.sending.lines import LINE_MAX_BYTES, Line
from tidegate_ops.sending.sender import Sender


def send(bench, content, *options):
    path = bench.root / "payloads"
    path.write_bytes(content)
    return bench.cli("send", "in", path, *options)


def numbers(start, end):
    return "".join(f'{{"n": {n}}}\n' for n in range(start, end)).encode()


def values(bench):
    return [event["data"]["value"] for event in landed(bench)]


def test_each_partition_is_continued(project):
    bench = project(one_pipe("kafka", "batch: {count: 2}"))
    assert send(bench, b"a\nb\nc").out == "Sent 3 records to in (partition 0, offsets 0 to 2).\n"
    assert send(bench, b"d\n", "--partition", 4, "--offset", 100).code == 0
    assert send(bench, b"e\n", "--json").json == {
        "pipe": "in",
        "sent": 1,
        "refused": 0,
        "refusals": [],
        "partition": 0,
        "first_offset": 3,
    }
    ids = [event["id"].removeprefix("orders-") for event in landed(bench)]
    assert ids == ["0-0", "0-1", "0-2", "4-100", "0-3"]


def test_a_file_as_people_save_it(project):
    bench = project(one_pipe("kafka"))
    assert send(bench, b'\xef\xbb\xbf{"n": 1}\r\n\r\n  \n a\xe2\x80\xa8b \r\n\xff\xfe\n2').code == 0
    assert values(bench) == [{"n": 1}, " a\u2028b ", 2]
    assert [failure["payload_base64"] for failure in set_aside(bench)] == ["//4="]


@pytest.mark.parametrize("kind", ["kafka", "kinesis", "dms", "binlog"])
def test_sending_again_later_and_recut_is_a_redelivery(project, kind):
    bench = project(one_pipe(kind))
    send(bench, numbers(0, 100), "--offset", 950)
    bench.advance("1h")
    send(bench, numbers(0, 60), "--offset", 950)
    send(bench, numbers(60, 140), "--offset", 1010)
    assert counts(bench) == {"received": 240, "duplicate": 100, "accepted": 140}


def test_other_payloads_at_old_offsets_are_a_recreated_topic(project):
    bench = project(one_pipe("kafka"))
    send(bench, numbers(0, 50))
    bench.advance("1m")
    printed = send(bench, numbers(50, 60), "--offset", 0)
    assert (printed.code, "--new-epoch" in printed.err) == (1, True)
    assert pipe_stats(bench.rt, "in")["state"] == "blocked"
    resume(bench.rt, "in", new_epoch=True)
    for _ in range(2):
        assert send(bench, numbers(50, 60), "--offset", 0).code == 0
        bench.advance("1m")
    assert values(bench) == [{"n": n} for n in range(60)]


def test_on_a_stack_the_real_sources_offsets_are_left_to_it(project):
    bench = project(one_pipe("kafka"))
    deployed = replace(bench.rt, stack="prod")
    for _ in range(2):
        Sender(deployed, "in", None, None).send([Line(1, b"a")])
    assert read_head(bench.rt, "in").value.lanes == {}
    assert len({event["id"] for event in landed(bench)}) == 2


@pytest.mark.parametrize("scheme", ["github", "stripe", "standard-webhooks", "hmac-sha256"])
def test_a_webhook_is_signed_and_passes_its_guards(project, monkeypatch, scheme):
    guards = (
        "methods: [PUT], protocols: [https], allow: {cidrs: ['2001:db8::/32'], "
        f"domains: ['*.example.com']}}, signature: {{scheme: {scheme}, secret: {{secret: KEY}}}}"
    )
    bench = project(one_pipe("http", guards))
    monkeypatch.delenv("KEY", raising=False)
    assert "export KEY" in send(bench, b"1").err
    monkeypatch.setenv("KEY", "a secret!")
    assert send(bench, b'{"n": 1}\ntext\n\xff').code == 0
    assert sorted(str(e["data"]["body"]) for e in landed(bench)) == ["/w==", "text", "{'n': 1}"]


def test_a_refused_line_is_named_and_the_others_go(project):
    bench = project(one_pipe("http", "decode: json"))
    printed = send(bench, b"1\n\n{broken\n2")
    assert printed.code == 1
    assert "payloads:3: not taken: 400 the body is not JSON" in printed.err
    assert counts(bench) == {"rejected": 1, "received": 2, "accepted": 2}


def test_a_retry_stops_an_ordered_source_at_its_line(project):
    bench = project(one_pipe("kafka", "batch: {count: 2}", FLAKY), files=FLAKY_FILES)
    printed = send(bench, b"a\nlater\nc\n")
    assert (printed.code, "line 2" in printed.err) == (1, True)
    assert values(bench) == ["a"]


@pytest.mark.parametrize("kind", ["http", "kafka"])
def test_a_disabled_pipe_says_how_to_start_it(project, kind):
    bench = project(one_pipe(kind))
    set_enabled(bench.rt, "in", False)
    printed = send(bench, b"1\n2\n")
    assert (printed.code, "tidegate enable in" in printed.err) == (1, True)


def test_mistakes_are_clear(project):
    bench = project(one_pipe("sqs"))
    missing = bench.root / "missing"
    for printed, cause in [
        (bench.cli("send", "in", missing), "No such file"),
        (bench.cli("send", "in", bench.root), "Is a directory"),
        (bench.cli("send", "other", missing), "no pipe named 'other'"),
        (bench.cli("invoke", "other", missing), "no pipe named 'other'"),
        (send(bench, b"1", "--offset", 3), "no offsets"),
        (send(bench, b"1", "--partition", 3), "no partitions"),
        (send(bench, '{"n": 1}'.encode("utf-16")), "UTF-16"),
        (send(bench, b"\n" + b"x" * (LINE_MAX_BYTES + 1)), "payloads:2: the line is over 6MB"),
        (bench.cli("invoke", "in", bench.root / "tidegate.yaml"), "not one JSON value"),
    ]:
        assert (printed.code, cause in printed.err) == (2, True), printed
    assert counts(bench) == {}


def test_invoke_prints_only_the_response(project):
    talkative = {"steps.py": "def flaky(event):\n    print('hello')\n    return event\n"}
    bench = project(one_pipe("http", pipe=FLAKY), files=talkative)
    bench.write({"event.json": "\ufeff" + json.dumps({"httpMethod": "POST", "body": "1"})})
    printed = bench.cli("invoke", "in", bench.root / "event.json")
    assert (printed.json["statusCode"], printed.err) == (202, "hello\n")


def test_a_redelivery_is_known_on_both_backends(any_project):
    bench = any_project(one_pipe("kinesis"))
    for _ in range(2):
        Sender(bench.rt, "in", None, 10**55).send([Line(1, b"a"), Line(2, b"b")])
        bench.advance("1s")
    assert counts(bench) == {"received": 4, "duplicate": 2, "accepted": 2}
