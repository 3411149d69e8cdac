"""MySQL and MariaDB, for the tests."""

import getpass
import subprocess
from contextlib import contextmanager, suppress

import pymysql
import pytest

from tests.integration.brokers.harness import AUTH, SECRETS
from tests.integration.brokers.servers.common import LOOPBACK, PASSWORD, USERNAME, Server, running
from tests.support.checking import project_text
from tests.support.outside import TOOLS, missing, program

USER = f"{USERNAME}@'{LOOPBACK}'"
REPLICATION = "replication slave, replication client"


class _Database(Server):
    """A subclass gives `install`, `serve` and `reset_binlog`. It starts with no TLS."""

    def __init__(self, folder):
        super().__init__(folder)
        self.shared = ["--no-defaults", f"--datadir={folder}/data", f"--user={getpass.getuser()}"]
        self.shared += ["--skip-name-resolve", "--innodb-flush-log-at-trx-commit=2"]
        subprocess.run(self.install(), check=True, capture_output=True)
        self.options = []

    @property
    def command(self):
        return [
            *self.serve(),
            f"--bind-address={LOOPBACK}",
            f"--port={self.port}",
            "--socket=s",  # a socket's whole path must be short
            "--server-id=1",
            "--log-bin=binlog",
            "--binlog-format=ROW",
            "--binlog-row-image=FULL",
            "--binlog-row-metadata=FULL",
            "--max-allowed-packet=64M",
            "--sync-binlog=0",
            *self.options,
        ]

    def is_up(self):
        with suppress(pymysql.OperationalError):
            return self.run("select 1")
        return False

    def run(self, *statements):
        """In one session. Returns the last one's rows."""
        connection = pymysql.connect(
            unix_socket=str(self.folder / "data/s"), user="root", autocommit=True, ssl_disabled=True
        )
        with connection, connection.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)
            return cursor.fetchall()

    def add_user(self):
        self.run(
            f"create user {USER} identified by '{PASSWORD}'",
            f"grant {REPLICATION} on *.* to {USER}",
            f"grant select on shop.* to {USER}",
        )

    def empty(self):
        """Leaves an empty database `shop`, and an empty binlog."""
        self.run("drop database if exists shop", "create database shop", self.reset_binlog)
        return self

    @contextmanager
    def set_globally(self, name, value):
        ((before,),) = self.run(f"select @@global.{name}")
        self.run(f"set global {name} = {value}")
        try:
            yield
        finally:
            self.run(f"set global {name} = {before!r}")

    def source(self, more="start: earliest", scheme="mysql"):
        return f"type: cdc, mysql: '{scheme}://{LOOPBACK}:{self.port}', {AUTH}, {more}"

    def bench(self, project, more="start: earliest", **options):
        """A project whose pipe `feed` reads this server."""
        return project(project_text(self.source(more)), **{"secrets": SECRETS} | options)


class MariaDb(_Database):
    reset_binlog = "reset master"

    def install(self):
        self.shared += ["--innodb-log-file-size=8M"]
        root = "--auth-root-authentication-method=normal"
        return [program("mariadb-install-db"), *self.shared, root]

    def serve(self):
        return [program("mariadbd"), *self.shared]


class MySql(_Database):
    reset_binlog = "reset binary logs and gtids"

    def install(self):
        return [*self.serve(), "--initialize-insecure"]

    def serve(self):
        mysqld = TOOLS / "mysql/server/bin/mysqld"
        if not mysqld.exists():
            missing("MySQL")
        small = ["--innodb-redo-log-capacity=32M", "--performance-schema=OFF"]
        # The X plugin would listen on every interface.
        return [mysqld, *self.shared, *small, "--mysqlx=OFF", "--tls-version="]


def _with_user(server):
    for each in running(server):
        each.add_user()
        yield each


@pytest.fixture(scope="session")
def _mariadb_server(tmp_path_factory):
    yield from _with_user(MariaDb(tmp_path_factory.mktemp("mariadb")))


@pytest.fixture(scope="session")
def _mysql_server(tmp_path_factory):
    yield from _with_user(MySql(tmp_path_factory.mktemp("mysql")))


@pytest.fixture
def mariadb(_mariadb_server):
    return _mariadb_server.empty()


@pytest.fixture
def mysql(_mysql_server):
    return _mysql_server.empty()


@pytest.fixture(params=["mysql", "mariadb"])
def database(request):
    return request.getfixturevalue(request.param)
