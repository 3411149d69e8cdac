"""`examples/postgres` against real PostgreSQL, whose rows psql reads."""

import json
import shutil

from tests.integration.brokers.servers.common import LOOPBACK, USERNAME
from tests.integration.brokers.servers.postgres import _postgres_server, postgres  # noqa: F401
from tests.support.bundles import TIDEGATE
from tests.support.outside import REPOSITORY
from tests.support.processes import run, sealed_environment

SUMMARY = """
    select day, count(*), count(distinct id), sum(amount), max(placed_at) from orders
    group by day order by day
"""
# Ten times each amount from 0.01 to 500.00.
WHOLE_DAY = "2026-03-01|500000|500000|125002500.00|2026-03-01 23:59:59+00"


def test_it_loads_500_000_rows_and_a_rerun_repeats_none(postgres, tmp_path):  # noqa: F811
    example, hidden = REPOSITORY / "examples" / "postgres", shutil.ignore_patterns(".*")
    root = shutil.copytree(example, tmp_path / "example", ignore=hidden)
    url = f"postgresql://{USERNAME}@{LOOPBACK}:{postgres.port}/shop"

    def cli(*arguments):
        environment = sealed_environment(tmp_path, DATABASE_URL=url)
        done = run([TIDEGATE, "-C", root, *arguments, "--json"], env=environment)
        return json.loads(done.stdout)

    first = cli("run", "export", "--at", "2026-03-02 02:00")
    assert first["nodes"]["load"]["output"] == {"rows": 500_000}
    assert postgres.run(SUMMARY) == [WHOLE_DAY]

    cli("run", "export", "--at", "2026-03-03 02:00", "--param", "rows=3")
    cli("rerun", first["id"], "--node", "load")
    load = cli("show", first["id"])["nodes"]["load"]
    assert (load["status"], load["attempts"]) == ("succeeded", 2)
    assert postgres.run(SUMMARY) == [WHOLE_DAY, "2026-03-02|3|3|0.06|2026-03-02 00:00:02+00"]
