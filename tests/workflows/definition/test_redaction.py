import json
import os
import subprocess

import pytest

from tidegate.events import exact_json
from tidegate.workflows.definition.redaction import Secrets
from tidegate.workflows.nodes.log import HEAD_BYTES, TAIL_BYTES, Log

AWKWARD = "p'ä\"ss/w\\rd &1"
LOGIN = '{"username": "reporter", "password": "hunter2", "pin": 48151, "engine": "postgres"}'


@pytest.mark.parametrize(
    ("secret", "value", "shown"),
    [
        (AWKWARD, {"a": [f"is {AWKWARD}."]}, {"a": ["is ***."]}),
        (AWKWARD, json.dumps({"a": AWKWARD}), '{"a": "***"}'),
        (AWKWARD, json.dumps(json.dumps(AWKWARD)), '"\\"***\\""'),
        (AWKWARD, "?k=p%27%C3%A4%22ss%2Fw%5Crd+%261", "?k=***"),
        (AWKWARD, {AWKWARD: 1, "***": 2}, {"***": 1, "*** 1": 2}),
        ("123456", [123456, 7, "123456"], ["***", 7, "***"]),
        ("first line\r\nlast\n}\n", ["last", "first line last }", "}"], ["***", "***", "}"]),
        (LOGIN, LOGIN, "***"),
        (
            LOGIN,
            json.loads(LOGIN),
            {"username": "***", "password": "***", "pin": "***", "engine": "postgres"},
        ),
        ("Bearer abcdef", "bad token abcdef", "bad token ***"),
        ("postgres://app:p%40ss@db/orders", "p@ss for orders", "*** for orders"),
    ],
)
def test_what_is_found_in_a_value_is_enough_to_mask_it(secret, value, shown):
    found = Secrets([secret]).found_in(exact_json.dumps(value))
    assert Secrets(found).mask(value) == shown


def test_a_secret_that_was_found_escaped_is_known_once_it_is_parsed():
    printed = json.dumps({"token": AWKWARD})
    found = Secrets([AWKWARD]).found_in(exact_json.dumps(printed))
    assert Secrets(found).mask(json.loads(printed)) == {"token": "***"}


def test_a_secret_that_a_message_shortened_is_hidden():
    secrets = Secrets(["0123456789abcdefghij"])
    assert secrets.scrub("near '012345678... or ...cdefghij', so...") == (
        "near '***... or ...***', so..."
    )


@pytest.mark.parametrize("before_bytes", [HEAD_BYTES - 5, HEAD_BYTES + 2 * TAIL_BYTES - 5])
@pytest.mark.parametrize("after_bytes", [TAIL_BYTES - 5, 2 * TAIL_BYTES])
def test_no_cut_of_the_log_leaves_half_a_secret(before_bytes, after_bytes):
    log = Log(Secrets(["QQQQQQQZZZZZZZ"]))
    for data in (b"-" * before_bytes + b"QQQQQQQ", b"ZZZZZZZ" + b"-" * after_bytes):
        log.write(data)
    head, tail, _ = log.ends(final=True)
    assert not set(head + tail) & set(b"QZ")


@pytest.mark.parametrize(
    "secrets",
    [["hunter2-hunter"], ["pä$$ wörd!"], ["abcd", "abcdefgh"], ['{\n "key": "k3y-k3y"\n}\n']],
)
def test_wherever_a_log_is_flushed_it_reads_as_if_scrubbed_whole(secrets):
    secret = secrets[-1]
    text = f"é {secret} {secret!r}{secret}. near {secret[:7]}... or ...{secret[-7:]}, so..."
    data, whole = text.encode(), Secrets(secrets).scrub(text).encode()
    halves = ([data[:at], data[at:]] for at in range(len(data)))
    for pieces in (*halves, [bytes([byte]) for byte in data]):
        log = Log(Secrets(secrets))
        for piece in pieces:
            log.write(piece)
            assert whole.startswith(log.ends(final=False).head)
        assert log.ends(final=True).head == whole


@pytest.mark.parametrize("text", ["a line\n", "Loading...", "50%", "hunter2 and so on\n"])
def test_what_cannot_become_a_secret_is_not_held_back(text):
    log = Log(Secrets(["hunter2-hunter"]))
    log.write(text.encode())
    assert log.ends(final=False).head == text.encode()


@pytest.mark.parametrize("script", ['printf %q "$KEY"', "export -p | grep ' KEY='"])
def test_bashs_own_spellings_are_hidden(script):
    secret = "pa$$ w0rd&zzz9"
    environment = {"KEY": secret, "PATH": os.defpath}
    printed = subprocess.check_output(["bash", "-c", script], env=environment, text=True)
    assert secret not in printed
    assert "w0rd" not in Secrets([secret]).mask(printed)
