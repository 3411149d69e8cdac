"""Trino, and the moto server that is its S3 and Glue, each on a free loopback port."""

from contextlib import contextmanager
from dataclasses import dataclass

from moto.server import ThreadedMotoServer
from trino.dbapi import connect
from trino.exceptions import TrinoQueryError

from tests.integration.readers.glue import DATABASE
from tests.support.moto_bench import REGION
from tests.support.outside import TOOLS, free_port, missing
from tests.support.processes import eventually, sealed_environment, serving

_INSTALLED = TOOLS / "trino/server"
_HOME = _INSTALLED / "opt/trino-server"
_START_S = 180
# Without `node.bind-ip` it listens on every interface. JMX stays off while it has no port.
_CONFIG = """
coordinator=true
node.environment=test
node.bind-ip=127.0.0.1
node.internal-address=127.0.0.1
http-server.http.port={port}
http-server.log.enabled=false
discovery.uri=http://127.0.0.1:{port}
plugin.dir=plugin
"""
_CATALOGS = {
    # moto has no column statistics.
    "hive": "connector.name=hive\nhive.metastore=glue\nhive.table-statistics-enabled=false",
    "iceberg": "connector.name=iceberg\niceberg.catalog.type=glue",
}
# Given its keys and region, it has nothing to ask of the instance metadata service. By default it
# retries for over a minute when it calls a part of Glue that moto lacks.
_ON_MOTO = """
hive.metastore.glue.endpoint-url={url}
hive.metastore.glue.region={region}
hive.metastore.glue.max-error-retries=1
hive.metastore.glue.aws-access-key=test
hive.metastore.glue.aws-secret-key=test
hive.s3.endpoint={url}
hive.s3.region={region}
hive.s3.path-style-access=true
hive.s3.aws-access-key=test
hive.s3.aws-secret-key=test
"""


@dataclass(frozen=True)
class Trino:
    """Its catalogs are `hive` and `iceberg`. A table's bare name is in `hive.lake`."""

    port: int

    def query(self, sql):
        """The rows, each a dict by column."""
        [rows] = eventually(lambda: self._try(sql), "node in Trino for this query", _START_S)
        return rows

    def _try(self, sql):
        """For some seconds after it has found its node, it may not know that node's catalogs."""
        try:
            return [self._run(sql)]
        except TrinoQueryError as error:
            if error.error_name not in ("SERVER_STARTING_UP", "NO_NODES_AVAILABLE"):
                raise
            return None

    def _run(self, sql):
        address = {"host": "127.0.0.1", "port": self.port, "user": "test"}
        with connect(**address, catalog="hive", schema=DATABASE, timezone="UTC") as connection:
            cursor = connection.cursor()
            rows = cursor.execute(sql).fetchall()
            names = [column.name for column in cursor.description or ()]
        return [dict(zip(names, row, strict=True)) for row in rows]

    def is_ready(self):
        """It listens well before it has loaded its catalogs and found its own node."""
        return any(self._try("SELECT 1 FROM system.runtime.nodes WHERE state = 'active'") or ())


@contextmanager
def moto_server():
    """Gives its URL. As a thread of this process, it serves the account that `aws_project` uses."""
    port = free_port()
    server = ThreadedMotoServer("127.0.0.1", port, verbose=False)
    server.start()
    try:
        yield f"http://127.0.0.1:{port}"
    finally:
        server.stop()


@contextmanager
def trino_server(folder, moto_url):
    if not _HOME.is_dir():
        missing("Trino")
    trino = Trino(free_port())
    _configure(folder, trino.port, moto_url)
    command = [
        *(_INSTALLED / "bin/java", "-Xmx2g", "-XX:TieredStopAtLevel=1"),
        *("-Djdk.attach.allowAttachSelf=true", "-Djava.net.preferIPv4Stack=true"),
        *(f"-Djava.io.tmpdir={folder}", "-Dconfig=etc/config.properties"),
        *("-cp", _HOME / "lib/*", "io.trino.server.TrinoServer"),
    ]
    log = folder / "trino.log"
    with serving(command, trino.port, log, env=sealed_environment(folder), cwd=folder) as process:

        def is_ready():
            assert process.poll() is None, f"Trino ended:\n{log.read_text()}"
            return trino.is_ready()

        eventually(is_ready, "active node in Trino", _START_S)
        yield trino


def _configure(folder, port, moto_url):
    (folder / "etc/catalog").mkdir(parents=True)
    (folder / "etc/config.properties").write_text(_CONFIG.format(port=port))
    on_moto = _ON_MOTO.format(url=moto_url, region=REGION)
    # It loads every plugin that it finds, so it is shown only these.
    (folder / "plugin").mkdir()
    for name, settings in _CATALOGS.items():
        (folder / "plugin" / name).symlink_to(_HOME / "plugin" / name)
        (folder / f"etc/catalog/{name}.properties").write_text(settings + on_moto)
