"""Commands that `requirements.txt` installs, in a bundle under Lambda's runtime emulator.

ministack cannot run them: unlike Lambda, it unpacks a zip without its files' modes.
"""

import json
import sys
import zipfile
from textwrap import dedent

from tests.integration.brokers.servers.common import LOOPBACK, USERNAME
from tests.integration.brokers.servers.postgres import _postgres_server, postgres  # noqa: F401
from tests.support.bundles import built_bundle, emulated_function
from tests.support.checking import write
from tidegate_ops.deploy.bundle import write_zip

PROJECT = """
    name: models
    runtime:
      env: {DO_NOT_TRACK: "1", PYTHONPATH: lib}
    workflows:
      w:
        nodes:
          dbt:
            shell: |
              set -e
              dbt run --target-path "$TMPDIR/target" --log-path "$TMPDIR/logs"
              python3 count.py
"""
# Without a lock that works across processes, some of the additions would be lost.
COUNT = """
    import multiprocessing, pathlib, tempfile

    def add(lock, file):
        for _ in range(200):
            with lock, lock:
                file.write_text(str(int(file.read_text()) + 1))

    if __name__ == "__main__":
        file = pathlib.Path(tempfile.gettempdir(), "count")
        file.write_text("0")
        for context in map(multiprocessing.get_context, ("fork", "spawn")):
            lock = context.RLock()
            workers = [context.Process(target=add, args=(lock, file)) for _ in range(3)]
            [each.start() for each in workers], [each.join() for each in workers]
        print(file.read_text(), "with", type(lock._semlock).__module__)
"""
# The scratch store lasts for one process, so one handler starts the run and does its tasks.
HANDLER = """
    from tidegate.backends.ports import Task
    from tidegate.handlers.bootstrap import lambda_runtime
    from tidegate.operations import runs
    from tidegate.workflows.engine import steps

    def handler(event, context):
        with lambda_runtime(context) as rt:
            run = runs.start_run(rt, "w")["id"]
            steps.step(rt, Task("run", run))
            steps.work_on_node(rt, Task("node", run, "0:1"))
            return runs.show_run(rt, run)["nodes"]["dbt"]
"""


def unpacked(bundle, folder):
    """Through a zip and to another place, as a deployment takes it."""
    write_zip(bundle, folder / "bundle.zip")
    with zipfile.ZipFile(folder / "bundle.zip") as archive:
        for entry in archive.infolist():
            archive.extract(entry, folder / "task")
            (folder / "task" / entry.filename).chmod(entry.external_attr >> 16 & 0o777)
    return folder / "task"


def test_dbt_builds_a_model_in_postgres(postgres, scratch):  # noqa: F811
    target = {"type": "postgres", "host": LOOPBACK, "port": postgres.port, "threads": 2}
    target |= {"user": USERNAME, "password": "", "dbname": "shop", "schema": "public"}
    files = {
        # This one also brings a program that is too large for the bundle.
        "requirements.txt": "dbt-core==1.12.0\ndbt-postgres==1.11.0\n",
        "dbt_project.yml": "{name: shop, profile: shop}",
        "profiles.yml": json.dumps({"shop": {"target": "t", "outputs": {"t": target}}}),
        "models/answer.sql": "select 42 as n",
        "count.py": COUNT,
    }
    with built_bundle(write(scratch / "a project", PROJECT, files)) as bundle:
        task = unpacked(bundle, scratch)
    assert not any(
        sys.prefix.encode() in each.read_bytes() for each in (task / "bin").glob("[!_]*")
    )

    variables = {
        "AWS_SAM_LOCAL": "true",
        "PATH": "/usr/bin:/bin",
        "AWS_LAMBDA_FUNCTION_TIMEOUT": "900",
    }
    (task / "once.py").write_text(dedent(HANDLER))
    with emulated_function(task, "once.handler", variables, scratch) as invoke:
        node = invoke({})
    assert node.get("output") == "1200 with sitecustomize", node
    assert postgres.run("select n from answer") == ["42"]
