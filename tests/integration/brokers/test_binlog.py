import pytest

from tests.integration.brokers.harness import AUTH, SECRETS, is_silent, opened, read
from tests.integration.brokers.servers import LOOPBACK, wait_for
from tests.support.checking import project_text
from tidegate.brokers.access import BrokerError
from tidegate.events import exact_json
from tidegate.operations.pipes import resume
from tidegate.pipes.intake import PipeStoppedError, take_in
from tidegate.sources.readers.cdc import BinlogReader

ORDERS = "create table shop.orders (n int primary key)"


@pytest.fixture
def bench(project, mariadb):
    def make(more="start: earliest"):
        source = f"type: cdc, mysql: 'mysql://{LOOPBACK}:{mariadb.port}', {AUTH}, {more}"
        return project(project_text(source), secrets=SECRETS)

    return make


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
    ("varchar(9) collate utf8mb4_uca1400_ai_ci", "'é🌊'", '"é🌊"'),
    ("varchar(9) charset latin1", "'é€'", '"é€"'),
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


def test_every_value_is_exact(bench, mariadb):
    columns = ", ".join(f"c{n} {kind}" for n, (kind, _, _) in enumerate(COLUMNS))
    mariadb.run(
        f"create table shop.kinds ({columns})",
        f"insert into shop.kinds values ({', '.join(given for _, given, _ in COLUMNS)})",
    )
    with opened(BinlogReader, bench()) as reader:
        (record,) = read(reader, 1)
    stored = [exact_json.dumps(value).decode() for value in record.data["after"].values()]
    assert stored == [expected for _, _, expected in COLUMNS]


def test_each_operation_has_its_images_and_only_wanted_tables_are_read(bench, mariadb):
    mariadb.run(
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


def test_reading_resumes_within_a_transaction_at_the_same_positions(bench, mariadb):
    mariadb.run(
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
        take_in(shop.rt, "feed", [whole[done - 1]])
        with opened(BinlogReader, shop) as reader:
            rest = read(reader, 6 - done)
        assert [each.id for each in rest] == [each.id for each in whole[done:]]


def test_latest_stays_where_it_first_was(bench, mariadb):
    mariadb.run(ORDERS, "insert into shop.orders values (1)")
    shop = bench("")
    with opened(BinlogReader, shop) as reader:
        progress = reader.progress()
    assert progress.caught_up_ms > 0
    mariadb.run("insert into shop.orders values (2)")
    with opened(BinlogReader, shop, progress.bookmark) as reader:
        assert reader.progress().caught_up_ms == 0
        assert numbers(read(reader, 1)) == [2]
        assert is_silent(reader)
        assert reader.progress().caught_up_ms > 0


def test_a_time_skips_earlier_changes(bench, mariadb):
    mariadb.run(
        ORDERS,
        "set timestamp = 1700000000",
        "insert into shop.orders values (1)",
        "set timestamp = 1700003600",
        "insert into shop.orders values (2)",
    )
    with opened(BinlogReader, bench("start: 2023-11-14T23:00:00Z")) as reader:
        assert numbers(read(reader, 1)) == [2]


def test_rows_that_cannot_be_decoded_are_set_aside_and_reading_goes_on(bench, mariadb):
    mariadb.run(
        "create table shop.orders (n int, note varchar(9) charset latin1)",
        "insert into shop.orders values (1, x'81')",
        "insert into shop.orders values (2, 'fine')",
    )
    with opened(BinlogReader, bench()) as reader:
        bad, good = read(reader, 2)
    assert "cannot be read" in bad.problem
    assert b"\x81" in bad.payload
    assert numbers([good]) == [2]


def test_a_purged_file_blocks_the_pipe_until_a_new_epoch(bench, mariadb):
    mariadb.run(ORDERS, "insert into shop.orders values (1)")
    shop = bench()
    with opened(BinlogReader, shop) as reader:
        take_in(shop.rt, "feed", read(reader, 1))
    mariadb.run("insert into shop.orders values (2)", "flush binary logs")
    mariadb.run("insert into shop.orders values (3)")
    purge = ("purge binary logs to 'binlog.000002'", "show binary logs")
    wait_for("the purge", lambda: len(mariadb.run(*purge)) == 1)
    with pytest.raises(PipeStoppedError, match="purged binlog file 1"), opened(BinlogReader, shop):
        pass
    resume(shop.rt, "feed", new_epoch=True)
    with opened(BinlogReader, shop) as reader:
        assert numbers(read(reader, 1)) == [3]


def test_a_binlog_that_begins_again_blocks_the_pipe(bench, mariadb):
    mariadb.run(ORDERS, "flush binary logs", "set timestamp = 9", "insert shop.orders values (1)")
    shop = bench()
    with opened(BinlogReader, shop) as reader:
        take_in(shop.rt, "feed", read(reader, 1))
    mariadb.run("reset master", "insert into shop.orders values (2)")
    with opened(BinlogReader, shop) as reader, pytest.raises(PipeStoppedError, match="new-epoch"):
        take_in(shop.rt, "feed", read(reader, 1))


def test_a_server_that_logs_too_little_is_refused_with_the_setting(bench, mariadb):
    mariadb.run("set global binlog_row_metadata = MINIMAL")
    try:
        with (
            pytest.raises(BrokerError, match="set binlog_row_metadata=FULL on the server"),
            opened(BinlogReader, bench()),
        ):
            pass
    finally:
        mariadb.run("set global binlog_row_metadata = FULL")
