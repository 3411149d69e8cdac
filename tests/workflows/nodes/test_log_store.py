import zlib
from itertools import count

import pytest

from tests.support.faults import counted, once, raising
from tidegate.backends import stored
from tidegate.backends.ports import Key
from tidegate.errors import UnavailableError
from tidegate.workflows.nodes.log import HEAD_BYTES, TAIL_BYTES, Log
from tidegate.workflows.nodes.log_store import START, LogWriter, read_log
from tidegate.workflows.runs.attempts import record_key

KEY = record_key("w@20260101T000000Z", 1, 1)
KB = 1024


class Printing:
    """An attempt that prints numbered lines of 1KB, and someone who follows it."""

    def __init__(self, rt):
        self.rt, self.log, self.writer = rt, Log(), LogWriter(rt, KEY, 0)
        self.numbers, self.printed = count(), ""
        self.followed, self.position = "", START

    def print(self, lines):
        text = "".join(f"{next(self.numbers):>{KB - 1}}\n" for _ in range(lines))
        self.printed += text
        self.log.write(text.encode())

    def flush(self):
        self.writer.flush(self.log.ends(final=False))

    def end(self):
        self.rt.table.write(*self.writer.last_writes(self.log.ends(final=True)))

    def follow(self):
        text, self.position = read_log(self.rt, KEY, self.position)
        self.followed += text
        return text

    @property
    def stored_bytes(self):
        chunks = stored.load_all(self.rt.table, KEY.partition, tuple[int, bytes])
        return sum(len(zlib.decompress(each.value[1])) for each in chunks)


def gap(size_bytes):
    return f"\n[{size_bytes} bytes of the log are left out here]\n"


def test_a_follower_gets_every_line_past_the_limit_and_the_table_keeps_the_ends(any_project):
    node = Printing(any_project("name: shop").rt)
    for _ in range(25):
        node.print(60)
        node.flush()
        node.follow()
        assert node.stored_bytes < HEAD_BYTES + TAIL_BYTES + 60 * KB
    node.print(1)
    node.end()
    node.follow()
    assert node.followed == node.printed
    node.writer.clean_up()
    left_out = gap(len(node.printed) - HEAD_BYTES - TAIL_BYTES)
    ends = node.printed[:HEAD_BYTES] + left_out + node.printed[-TAIL_BYTES:]
    assert (read_log(node.rt, KEY)[0], node.stored_bytes) == (ends, HEAD_BYTES + TAIL_BYTES)


def test_a_flood_is_stored_at_a_bounded_rate_and_its_end_is_whole(bench):
    rt, calls = counted(bench.rt)
    node = Printing(rt)
    node.print(1024)
    node.flush()
    assert node.follow() == node.printed
    for _ in range(3):
        node.print(500)
        node.flush()
        assert node.follow() == gap(436 * KB) + node.printed[-64 * KB :]
    node.flush()
    assert calls["table.write"] == 4
    node.end()  # and the worker dies before it cleans up
    assert read_log(rt, KEY)[0].endswith(node.printed[-TAIL_BYTES:])
    assert node.follow() == ""


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_flush_that_fails_or_only_seems_to_repeats_and_loses_nothing(bench, when):
    node = Printing(once(bench.rt, "table.write", **{when: raising(UnavailableError("down"))}))
    node.print(2)
    with pytest.raises(UnavailableError):
        node.flush()
    node.follow()
    node.print(2)
    node.flush()
    node.follow()
    assert node.followed == read_log(bench.rt, KEY)[0] == node.printed


def test_lines_expire_by_when_they_were_flushed(project):
    bench = project("name: shop\nretention: {logs: 10m}")
    node = Printing(bench.rt)
    for _ in range(2):
        node.print(1)
        node.flush()
        bench.advance("6m")
    assert read_log(bench.rt, KEY)[0] == gap(KB) + node.printed[KB:]


def test_a_log_that_release_0_1_began_is_read_and_carried_on(bench):
    rt, data = bench.rt, "café\n".encode()
    for number, chunk in enumerate([data[:4], data[4:]]):
        key = Key(KEY.partition, f"log#1#000001#{number:09d}")
        rt.table.write(stored.put(key, (rt.now_ms() + 1, zlib.compress(chunk))))
    text, position = read_log(rt, KEY)
    assert (text, read_log(rt, KEY, position)) == ("café\n", ("", position))
    log = Log()
    log.say("more")
    rt.table.write(*LogWriter(rt, KEY, 2).last_writes(log.ends(final=True)))
    assert (read_log(rt, KEY)[0], read_log(rt, KEY, position)[0]) == ("café\nmore\n", "more\n")
