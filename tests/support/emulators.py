"""ministack and SeaweedFS, each on free loopback ports and in a folder that the caller gives."""

import json
import os
import urllib.request
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest

from tests.support.outside import free_port, program
from tests.support.processes import eventually, sealed_environment, serving
from tidegate.backends.aws.clients import Clients, as_outage
from tidegate.errors import UnavailableError


@dataclass(frozen=True)
class Emulator:
    url: str
    folder: Path

    def clients(self):
        clients = Clients(region="us-east-1", endpoint_url=self.url)
        clients.session.set_credentials("test", "test")
        return clients

    def environment(self):
        """For a child process whose every AWS call goes here, with `sam` on its PATH."""
        path = os.pathsep.join([os.environ["PATH"], str(Path(program("sam")).parent)])
        return sealed_environment(self.folder, AWS_ENDPOINT_URL=self.url, PATH=path)

    def gateway(self, deployed_url):
        """Where ministack serves a URL of API Gateway."""
        parts = urlsplit(deployed_url)
        api = parts.hostname.partition(".")[0]
        return deployed_url.replace(f"https://{parts.netloc}", f"{self.url}/_aws/execute-api/{api}")

    def call_api(self, api_url, method, path, body=None):
        url, data = self.gateway(api_url + path), body and json.dumps(body).encode()
        request = AWSRequest(method, url, {"Content-Type": "application/json"}, data)
        signer = SigV4Auth(self.clients().session.get_credentials(), "execute-api", "us-east-1")
        signer.add_auth(request)
        signed = urllib.request.Request(url, data, dict(request.headers), method=method)
        with urllib.request.urlopen(signed, timeout=60) as reply:
            return json.load(reply)


@contextmanager
def ministack(folder, *, enforce_roles=True, **settings):
    port = free_port()
    environment = sealed_environment(
        folder,
        AUTH=str(enforce_roles).lower(),
        BIND_HOST="127.0.0.1",
        GATEWAY_PORT=str(port),
        MINISTACK_HOST="127.0.0.1",
        LAMBDA_EXECUTOR="local",
        SFTP_ENABLED="0",
        IOT_MTLS_ENABLED="0",
        S3_DATA_DIR=str(folder / "s3"),
        STATE_DIR=str(folder / "state"),
        TMPDIR=str(folder),
        **settings,
    )
    with serving(
        [program("ministack")], port, folder / "ministack.log", env=environment, cwd=folder
    ):
        yield Emulator(f"http://127.0.0.1:{port}", folder)


@contextmanager
def seaweedfs(folder):
    """Only S3, and it takes the keys `test` and `test`."""
    parts = ("master", "volume", "filer", "s3")
    ports = {f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")}
    command = [
        *(program("weed"), "server", "-s3", f"-dir={folder}"),
        *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.ip.bind=127.0.0.1"),
        *("-master.telemetry=false", "-s3.port.iceberg=0"),
        *("-volume.max=1000", "-master.volumeSizeLimitMB=2048", "-volume.minFreeSpace=0"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    port, log = ports["s3.port"], folder / "seaweedfs.log"
    with serving(command, port, log, env=sealed_environment(folder), cwd=folder):
        emulator = Emulator(f"http://127.0.0.1:{port}", folder)
        eventually(lambda: _stores_objects(emulator), "volume in SeaweedFS")
        yield emulator


def _stores_objects(emulator):
    s3 = emulator.clients().store("s3")
    try:
        with as_outage("SeaweedFS"):
            if not s3.list_buckets()["Buckets"]:
                s3.create_bucket(Bucket="ready")
            return s3.put_object(Bucket="ready", Key="ready", Body=b"ready")
    except UnavailableError:
        return False
