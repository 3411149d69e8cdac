import time
from contextlib import closing
from functools import partial

import pytest

from tests.integration.brokers.harness import Dev, is_silent, opened, read
from tests.integration.brokers.servers.common import wait_for
from tests.integration.brokers.servers.mysql import MySql
from tidegate.backends import stored
from tidegate.connectors.access import BrokerError
from tidegate.connectors.cdc.reader import BinlogReader
from tidegate.events import exact_json
from tidegate.events.batches import RecordBatch
from tidegate.intake.commit import take_in
from tidegate.journal.stops import PipeStoppedError
from tidegate.operations.pipes import pipe_stats, resume
from tidegate.project.sources import origin_of

ORDERS = "create table shop.orders (n int primary key)"


@pytest.fixture
def bench(project, database):
    return partial(database.bench, project)


def numbers(records):
    return [record.data["after"]["n"] for record in records]


COLUMNS = [
    ("bigint", "9007199254740993", "9007199254740993"),
    ("bigint unsigned", "18446744073709551615", "18446744073709551615"),
    ("decimal(10,4)", "0.1032", "0.1032"),
    ("decimal(10,2)", "-1.1", "-1.10"),
    ("decimal(20,10)", "0", "0.0000000000"),
    ("decimal(40,0)", "1" * 40, "1" * 40),
    ("decimal(65,30)", "1" * 35 + "." + "2" * 30, "1" * 35 + "." + "2" * 30),
    ("float", "0.1", "0.1"),
    ("double", "0.1", "0.1"),
    ("varchar(9) charset utf8mb4", "'é🌊'", '"é🌊"'),
    ("varchar(9) charset latin1", "'é€'", '"é€"'),
    ("varchar(9) charset utf16", "'é🌊'", '"é🌊"'),
    ("binary(4)", "x'ff00'", '"/wAAAA=="'),
    ("year", "0", "0"),
    ("blob", "x'ff00'", '"/wA="'),
    ("varbinary(4)", "x'ff00'", '"/wA="'),
    ("date", "'2026-11-01'", '"2026-11-01"'),
    ("datetime(3)", "'2026-11-01 05:00:00.250'", '"2026-11-01T05:00:00.250000"'),
    ("timestamp null", "from_unixtime(1793509200)", '"2026-11-01T05:00:00Z"'),
    ("time", "'-100:02:03'", '"-100:02:03"'),
    ("enum('a','b')", "'b'", '"b"'),
    ("set('a','b','c')", "'c,a'", '["a","c"]'),
    ("set('a','b','c')", "''", "[]"),
    ("set('a','b','c')", "null", "null"),
    ("bit(4)", "b'0101'", '"0101"'),
    ("int", "null", "null"),
]


def test_values_have_their_documented_forms(bench, database):
    columns = ", ".join(f"c{n} {kind}" for n, (kind, _, _) in enumerate(COLUMNS))
    database.run(
        f"create table shop.kinds ({columns})",
        f"insert into shop.kinds values ({', '.join(given for _, given, _ in COLUMNS)})",
    )
    with opened(BinlogReader, bench()) as reader:
        (record,) = read(reader, 1)
    stored = [exact_json.dumps(value).decode() for value in record.data["after"].values()]
    assert stored == [expected for _, _, expected in COLUMNS]


def test_each_operation_has_its_images_and_only_wanted_tables_are_read(bench, database):
    database.run(
        "create table shop.orders (n int primary key, state text)",
        "create table shop.other (n int)",
        "insert into shop.orders values (1, 'new')",
        "insert into shop.other values (9)",
        "update shop.orders set state = 'paid'",
        "delete from shop.orders",
    )
    with opened(BinlogReader, bench("start: earliest, tables: [shop.ord*]")) as reader:
        changes = [record.data for record in read(reader, 3)]
        assert is_silent(reader)
    new, paid = {"n": 1, "state": "new"}, {"n": 1, "state": "paid"}
    assert [
        (each["operation"], each["key"], each["before"], each["after"]) for each in changes
    ] == [
        ("insert", {"n": 1}, None, new),
        ("update", {"n": 1}, new, paid),
        ("delete", {"n": 1}, paid, None),
    ]


def test_reading_resumes_within_a_transaction_at_the_same_positions(bench, database):
    database.run(
        ORDERS,
        "create table shop.other (n int)",
        "begin",
        "insert into shop.orders values (1), (2)",
        "insert into shop.other values (0)",
        "savepoint half",
        "insert into shop.orders values (3), (4), (5)",
        "commit",
        "flush binary logs",
        "insert into shop.orders values (6)",
    )
    shop = bench("start: earliest, tables: orders")
    with opened(BinlogReader, shop) as reader:
        whole = read(reader, 6)
    assert [each.position for each in whole] == sorted({each.position for each in whole})
    for done in range(1, 6):
        take_in(shop.rt, "feed", RecordBatch.of([whole[done - 1]]))
        with opened(BinlogReader, shop) as reader:
            rest = read(reader, 6 - done)
        assert [each.id for each in rest] == [each.id for each in whole[done:]]


def test_latest_stays_where_it_first_was(bench, database):
    database.run(ORDERS, "insert into shop.orders values (1)")
    shop = bench("")
    with opened(BinlogReader, shop) as reader:
        progress = reader.progress()
    assert progress.caught_up_ms > 0
    database.run("insert into shop.orders values (2)")
    with opened(BinlogReader, shop, progress.bookmark) as reader:
        assert reader.progress().caught_up_ms == 0
        assert numbers(read(reader, 1)) == [2]
        assert is_silent(reader)
        assert reader.progress().caught_up_ms > 0


def test_a_time_skips_earlier_changes(bench, database):
    database.run(
        ORDERS,
        "set timestamp = 1700000000",
        "insert into shop.orders values (1)",
        "set timestamp = 1700003600",
        "insert into shop.orders values (2)",
    )
    with opened(BinlogReader, bench("start: 2023-11-14T23:00:00Z")) as reader:
        assert numbers(read(reader, 1)) == [2]


def test_a_row_that_cannot_be_decoded_is_quarantined_alone(bench, database):
    database.run(
        "create table shop.orders (n int, note varchar(9) charset ucs2)",
        "insert into shop.orders values (1, 'a'), (2, x'd800'), (3, 'b')",
    )
    with opened(BinlogReader, bench()) as reader:
        first, bad, last = read(reader, 3)
    assert "cannot be read" in bad.problem
    assert b"\xd8\x00" in bad.payload
    assert numbers([first, last]) == [1, 3]


def test_a_purged_file_blocks_the_pipe_until_a_new_epoch(bench, database):
    database.run(ORDERS, "insert into shop.orders values (1)")
    shop = bench()
    with opened(BinlogReader, shop) as reader:
        take_in(shop.rt, "feed", RecordBatch.of(read(reader, 1)))
    database.run("insert into shop.orders values (2)", "flush binary logs")
    database.run("insert into shop.orders values (3)")
    purge = ("purge binary logs to 'binlog.000002'", "show binary logs")
    wait_for("the purge", lambda: len(database.run(*purge)) == 1)
    with pytest.raises(PipeStoppedError, match="purged binlog file 1"), opened(BinlogReader, shop):
        pass
    resume(shop.rt, "feed", new_epoch=True)
    with opened(BinlogReader, shop) as reader:
        assert numbers(read(reader, 1)) == [3]


def read_one_row(shop, database):
    """Returns the bookmark."""
    database.run(ORDERS, "flush binary logs", "insert shop.orders values (1)")
    with opened(BinlogReader, shop) as reader:
        take_in(shop.rt, "feed", RecordBatch.of(read(reader, 1)))
        assert is_silent(reader)
        return reader.progress().bookmark


def after_a_block(shop, bookmark, cause):
    """The first row of the next epoch."""
    with (
        pytest.raises(PipeStoppedError, match=f"{cause}.*resume feed --new-epoch"),
        opened(BinlogReader, shop, bookmark),
    ):
        pass
    assert pipe_stats(shop.rt, "feed")["state"] == "blocked"
    assert len(shop.services.alerts) == 1
    resume(shop.rt, "feed", new_epoch=True)
    with opened(BinlogReader, shop, bookmark) as reader:
        return numbers(read(reader, 1))


def test_a_binlog_that_begins_again_blocks_the_pipe(bench, database):
    shop = bench()
    bookmark = read_one_row(shop, database)
    database.run(database.reset_binlog, "insert into shop.orders values (2)")
    assert after_a_block(shop, bookmark, "begun again") == [2]


def test_so_does_one_that_has_an_event_at_the_very_same_position(bench, database):
    shop = bench()
    bookmark = read_one_row(shop, database)
    time.sleep(1)  # a file's time is in seconds
    database.empty().run(ORDERS, "flush binary logs", "insert shop.orders values (2)")
    database.run("insert shop.orders values (3)")
    assert after_a_block(shop, bookmark, "begun again") == [2]


def test_another_server_behind_the_address_blocks_the_pipe(bench, database):
    shop = bench()
    bookmark = read_one_row(shop, database)
    database.stop()
    (database.folder / "data/auto.cnf").unlink(missing_ok=True)  # MySQL's uuid
    database.options = [] if isinstance(database, MySql) else ["--server-id=2"]
    database.start()
    assert after_a_block(shop, bookmark, "another server, with server_(uu)?id") == [1]


def bookmark_without_a_server(shop, file, offset):
    """As version 0.1.0 stored it."""
    origin = origin_of(shop.rt.project.pipe("feed").source)
    return stored.encode({"origin": origin, "epoch": 0, "file": file, "offset": offset})


def test_an_older_bookmark_opens_and_positions_are_as_they_were(bench, database):
    database.run(ORDERS, "insert shop.orders values (1)")
    ((_, offset, *_),) = database.run("show binary logs")
    database.run("insert shop.orders values (2), (3)")
    shop = bench("")
    with opened(BinlogReader, shop, bookmark_without_a_server(shop, 1, offset)) as reader:
        records = read(reader, 2)
    assert numbers(records) == [2, 3]
    begun = [row[4] for row in database.run("show binlog events") if row[5].startswith("BEGIN")]
    assert records[1].data["position"] == f"1{begun[-1]:012}000000001000001"


def test_an_older_bookmark_of_another_server_blocks_the_pipe(bench, database):
    database.run(ORDERS, "insert shop.orders values (1)")
    shop = bench()
    assert after_a_block(shop, bookmark_without_a_server(shop, 1, 201), "not the one") == [1]


def test_a_server_that_logs_too_little_is_refused_with_the_setting(bench, database):
    with (
        database.set_globally("binlog_row_metadata", "MINIMAL"),
        pytest.raises(BrokerError, match="set binlog_row_metadata=FULL on the server"),
        opened(BinlogReader, bench()),
    ):
        pass


def test_a_binlog_with_checksums_in_only_some_files_is_read_to_its_end(bench, database):
    database.run(ORDERS, "insert shop.orders values (1)")
    with database.set_globally("binlog_checksum", "NONE"):
        database.run("insert shop.orders values (2)")
    database.run("insert shop.orders values (3)", "flush binary logs")
    with opened(BinlogReader, bench()) as reader:
        assert numbers(read(reader, 3)) == [1, 2, 3]
        assert wait_for("the end", lambda: is_silent(reader) and reader.progress().caught_up_ms)


def test_each_row_lands_once_though_the_poller_is_killed_and_mysql_restarts(tmp_path, mysql):
    def insert(numbers):
        rows = ",".join(f"({number}, repeat('x', 100))" for number in numbers)
        mysql.run("set binlog_transaction_compression = ON", f"insert shop.orders values {rows}")

    mysql.run("create table shop.orders (n int primary key, note text)")
    insert(range(700))
    with closing(
        Dev(tmp_path, mysql.source("start: earliest, batch: {count: 100}"), "after")
    ) as dev:
        dev.hang_at(450)
        dev.start()
        dev.kill_when_hanging()
        assert 450 not in dev.committed()
        dev.start()
        dev.wait_until_committed(range(700))
        mysql.restart()
        insert(range(700, 1000))
        dev.wait_until_committed(range(1000))
        assert "Traceback" not in dev.output
        assert dev.landed() == list(range(1000))
