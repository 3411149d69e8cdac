"""Mosquitto, for the tests."""

import getpass
import subprocess

import pytest

from tests.integration.brokers.servers.common import (
    LOOPBACK,
    PASSWORD,
    USERNAME,
    Server,
    is_listening,
    running,
)
from tests.support.outside import free_port, program


class Mosquitto(Server):
    def __init__(self, folder, certificates):
        super().__init__(folder)
        self.tls_port = free_port()
        passwords = folder / "passwords"
        subprocess.run(
            [program("mosquitto_passwd"), "-b", "-c", passwords, USERNAME, PASSWORD], check=True
        )
        (folder / "mosquitto.conf").write_text(
            f"listener {self.port} {LOOPBACK}\n"
            f"user {getpass.getuser()}\n"
            f"password_file {passwords}\n"
            "persistence true\n"
            f"persistence_location {folder}/\n"
            "max_queued_messages 10000\n"
            f"listener {self.tls_port} {LOOPBACK}\n"
            f"certfile {certificates.certificate}\n"
            f"keyfile {certificates.key}\n"
        )
        self.command = [program("mosquitto"), "-c", "mosquitto.conf"]

    def is_up(self):
        return is_listening(self.tls_port)  # the later of the two


@pytest.fixture
def mosquitto(tmp_path_factory, certificates):
    yield from running(Mosquitto(tmp_path_factory.mktemp("mosquitto"), certificates))
