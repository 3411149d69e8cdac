"""One local Spark session, whose Iceberg catalog is moto's Glue and S3."""

import pickle
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.support.moto_bench import REGION
from tests.support.outside import TOOLS, missing
from tests.support.processes import sealed_environment

_PYTHON = TOOLS / "spark/pyspark/bin/python"
_JARS = TOOLS / "spark/iceberg/lib"
_CATALOG = "spark.sql.catalog.iceberg"


class SparkError(Exception):
    pass


class Spark:
    def __init__(self, process, log):
        self._process, self._log = process, log

    def send(self, value):
        pickle.dump(value, self._process.stdin)
        self._process.stdin.flush()

    def query(self, sql):
        """The rows, each a dict by column."""
        self.send(sql)
        assert self._process.stdout.peek(), f"Spark ended:\n{self._log.read_text()}"
        if isinstance(answer := pickle.load(self._process.stdout), str):
            raise SparkError(answer)
        return answer


@contextmanager
def spark_session(folder, moto_url):
    """It starts in the background, and ends when its input does."""
    if not (_PYTHON.exists() and _JARS.is_dir()):
        missing("Spark")
    variables = {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": str(_PYTHON), "TZ": "UTC"}
    log = folder / "spark.log"
    with (
        log.open("w") as output,
        subprocess.Popen(
            [_PYTHON, "-I", Path(__file__).with_name("spark_session.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=output,
            cwd=folder,
            env=sealed_environment(folder, AWS_REGION=REGION, **variables),
        ) as process,
    ):
        spark = Spark(process, log)
        spark.send(_settings(folder, moto_url))
        yield spark


def _settings(folder, moto_url):
    java = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Djava.net.preferIPv4Stack=true"
    return {
        "spark.master": "local[2]",
        # By default its UI listens on every interface, and its driver on the machine's address.
        "spark.ui.enabled": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        # `spark.jars.packages` would download them.
        "spark.driver.extraClassPath": f"{_JARS}/*",
        "spark.driver.extraJavaOptions": f"{java} -Djava.io.tmpdir={folder}",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
        _CATALOG: "org.apache.iceberg.spark.SparkCatalog",
        f"{_CATALOG}.type": "glue",
        f"{_CATALOG}.cache-enabled": "false",
        f"{_CATALOG}.glue.endpoint": moto_url,
        f"{_CATALOG}.s3.endpoint": moto_url,
        f"{_CATALOG}.s3.path-style-access": "true",
    }
