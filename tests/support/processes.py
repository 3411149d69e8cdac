"""Servers and tools as child processes, which can reach no account and no container engine."""

import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress


def sealed_environment(folder, **variables):
    """This process's variables, with dummy keys and none of the machine's AWS settings."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    return inherited | {
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(folder / "no-config"),
        "AWS_SHARED_CREDENTIALS_FILE": str(folder / "no-credentials"),
        "DOCKER_HOST": f"unix://{folder}/no-docker.sock",
        "SAM_CLI_TELEMETRY": "0",
        **variables,
    }


def run(command, *, check=True, timeout_s=900, **options):
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, timeout=timeout_s, **options
    )
    assert not (check and done.returncode), f"{command} failed:\n{done.stdout}\n{done.stderr}"
    return done


def eventually(look, what, timeout_s=60, pause_s=0.2):
    """The first true value of `look()`."""
    deadline = time.monotonic() + timeout_s
    while not (found := look()):
        assert time.monotonic() < deadline, f"after {timeout_s} s there is still no {what}"
        time.sleep(pause_s)
    return found


@contextmanager
def serving(command, port, log, **options):
    """Runs a server until the block ends, and then ends it with all its children."""
    with log.open("w") as output:
        server = subprocess.Popen(
            list(map(str, command)), stdout=output, stderr=output, start_new_session=True, **options
        )

    def is_listening():
        assert server.poll() is None, f"{command[0]} ended:\n{log.read_text()}"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        eventually(is_listening, f"answer from {command[0]}", pause_s=0.02)
        yield server
    finally:
        server.terminate()
        with suppress(subprocess.TimeoutExpired):
            server.wait(2)
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()
