"""Logins, TLS, and RDS's retention."""

import json
from contextlib import closing

import pytest

from tests.integration.brokers.harness import SECRETS, opened, read
from tests.integration.brokers.servers.common import LOOPBACK, USERNAME
from tests.integration.brokers.servers.mysql import REPLICATION, USER
from tests.support.checking import project_text
from tidegate.connectors.access import BrokerError
from tidegate.connectors.cdc.binlog.server import BinlogServer
from tidegate.connectors.cdc.reader import BinlogReader

ONE_ROW = ("create table shop.orders (n int)", "insert shop.orders values (1)")
GUEST = f"guest@'{LOOPBACK}'"


def login(username, password):
    return {"LOGIN": json.dumps({"username": username, "password": password})}


def first_row(bench):
    with opened(BinlogReader, bench) as reader:
        return read(reader, 1)[0].data["after"]


@pytest.fixture
def guest(project, database):
    """A project with a new user, which MySQL has yet to cache, and which has no privileges."""
    database.run(*ONE_ROW, f"create user {GUEST} identified by 'pä€'")
    yield database.bench(project, secrets=login("guest", "pä€"))
    database.run(f"drop user {GUEST}")


def test_a_first_login_without_tls_needs_only_the_replication_privileges(guest, database):
    database.run(f"grant {REPLICATION} on *.* to {GUEST}")
    assert first_row(guest) == {"n": 1}


@pytest.mark.parametrize("granted", REPLICATION.split(", "))
def test_a_missing_privilege_is_named(guest, database, granted):
    database.run(f"grant {granted} on *.* to {GUEST}")
    with pytest.raises(BrokerError, match="grant the user REPLICATION SLAVE and"):
        first_row(guest)


def test_a_wrong_password_is_named_and_not_shown(project, database):
    with pytest.raises(BrokerError, match="check the username and password in auth") as refused:
        first_row(database.bench(project, secrets=login(USERNAME, "hunter2")))
    assert "hunter2" not in str(refused.value)


def test_tls_with_a_private_authority(project, database, certificates):
    def over_tls(ca):
        source = database.source(f"start: earliest{', ca: {file: ca.pem}' * bool(ca)}", "mysqls")
        files = {"ca.pem": ca.read_text()} if ca else {}
        return first_row(project(project_text(source), secrets=SECRETS, files=files))

    with pytest.raises(BrokerError, match="turn TLS on at the server"):
        over_tls(certificates.ca)
    database.options = [f"--ssl-cert={certificates.certificate}", f"--ssl-key={certificates.key}"]
    database.options += ["--tls-version=TLSv1.2,TLSv1.3"]
    database.restart()
    try:
        # So the server itself checks every connection.
        database.run(*ONE_ROW, f"alter user {USER} require ssl")
        assert over_tls(certificates.ca) == {"n": 1}
        for wrong in (certificates.other_ca, None):
            with pytest.raises(BrokerError, match=r"is not trusted.*set ca to the authority"):
                over_tls(wrong)
    finally:
        database.run(f"alter user {USER} require none")
        database.options = []
        database.restart()


@pytest.mark.parametrize(
    "privilege",
    ["execute on procedure mysql.rds_show_configuration", "select on mysql.rds_configuration"],
)
def test_rds_without_retention_is_reported_and_still_read(guest, database, privilege):
    def problem():
        with closing(BinlogServer(guest.rt, guest.rt.project.pipe("feed").source)) as server:
            return server.retention_problem()

    database.run(f"grant {REPLICATION} on *.* to {GUEST}")
    assert problem() is None
    database.run(
        "set sql_log_bin = 0",
        "create table mysql.rds_configuration (name text, value text, description text)",
        "insert mysql.rds_configuration values ('source delay', '0', ''), "
        "('binlog retention hours', null, '')",
        "create procedure mysql.rds_show_configuration() select * from mysql.rds_configuration",
    )
    try:
        assert problem() is None
        database.run(f"grant {privilege} to {GUEST}")
        assert "CALL mysql.rds_set_configuration('binlog retention hours', 168)" in problem()
        assert first_row(guest) == {"n": 1}
        assert guest.services.alerts == [("Pipe feed may lose changes", problem())]
        database.run("update mysql.rds_configuration set value = '24' where value is null")
        assert problem() is None
    finally:
        database.run(
            "drop procedure mysql.rds_show_configuration", "drop table mysql.rds_configuration"
        )
