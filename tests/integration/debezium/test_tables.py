"""A keyed table, read by pyiceberg, equals the database's own `select *`."""

import json
from contextlib import closing, contextmanager
from random import Random

from tests.integration.brokers.mirror import Mirror, Orders, assert_follows
from tests.integration.brokers.servers.mysql import USER
from tests.integration.debezium.connect import of_mysql, of_postgres


@contextmanager
def captured(connect, database, topic, settings, partitions=1):
    """Gives the settings of a source that reads the changes."""
    connect.capture(database, {topic: settings}, partitions)
    yield (
        f"type: kafka, brokers: '{connect.kafka.address}', topic: {topic}, "
        "start: earliest, unwrap: debezium"
    )
    connect.remove(topic)


def test_mysql_with_a_composite_key_through_random_changes_and_kills(tmp_path, connect, mysql):
    """The topic has several partitions, so a truncate comes out of order."""
    mysql.run(f"grant reload, show databases, lock tables on *.* to {USER}")
    key = ["region", "n"]
    orders = Orders(mysql, key, Random(2))
    with (
        captured(connect, mysql, "my_table", of_mysql(104), partitions=3) as source,
        closing(Mirror(tmp_path, source, key, orders.write, orders.selected)) as mirror,
    ):
        assert_follows(mirror, orders)


def test_postgres_with_large_values_that_its_changes_do_not_carry(tmp_path, connect, postgres):
    random, size = Random(3), 60
    body = "repeat(md5(random()::text), 100)"
    postgres.run(
        "create table files (id int primary key, n int not null, body text)",
        "alter table files alter body set storage external",
        f"insert into files select n, 0, {body} from generate_series(0, {size}, 2) n",
        "create publication everything for all tables",
    )

    def statement():
        one, other = random.randrange(size), random.randrange(size)
        return random.choice(
            [
                f"insert into files values ({one}, 0, {body}) on conflict do nothing",
                f"update files set n = n + 1 where id in ({one}, {other})",
                f"update files set body = {body} where id = {one}",
                f"delete from files where id = {one}",
            ]
        )

    def write():
        postgres.run(*(statement() for _ in range(10)))

    def selected():
        return list(map(json.loads, postgres.run("select to_json(files) from files")))

    with (
        captured(connect, postgres, "pg_table", of_postgres("pg_table")) as source,
        closing(Mirror(tmp_path, source, ["id"], write, selected)) as mirror,
    ):
        mirror.start()
        mirror.crash_at_each_moment()
        mirror.assert_catches_up()
        # Each is a delete and an insert, and the value is kept only if one commit has both.
        postgres.run("update files set id = -id - 1 where id % 5 = 0")
        mirror.assert_catches_up()
    assert b"__debezium_unavailable_value" in b"".join(filter(None, connect.values("pg_table")))
