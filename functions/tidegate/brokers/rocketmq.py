"""The official RocketMQ client, made fit to run inside another program."""

import logging
import sys
from importlib import import_module
from types import ModuleType
from typing import Any

from tidegate.brokers.access import TIMEOUT_S, BrokerError, Login, login_of
from tidegate.project.sources import RocketMqAddress, RocketMqSource
from tidegate.runtime import Runtime

_LOG_MODULE = "rocketmq.v5.log.log_config"


def load_client() -> Any:
    """Import the client. Nothing else may, as it has three habits that must be changed first."""
    # Its log module makes a folder in the home folder, which is read-only on Lambda.
    quiet = ModuleType(_LOG_MODULE)
    vars(quiet)["logger"] = logging.Logger("rocketmq", logging.CRITICAL + 1)
    sys.modules.setdefault(_LOG_MODULE, quiet)
    client = import_module("rocketmq")
    # It learns its own address by opening a socket to a public one. The address is only a label.
    import_module("rocketmq.v5.util").Misc.get_local_ip = staticmethod(lambda: "127.0.0.1")
    # A failed heartbeat is raised in a callback, which prints a traceback. The next call reports
    # a broker that has gone.
    import_module("rocketmq.v5.client").Client._Client__heartbeat_callback = lambda *_, **__: None
    return client


def name_of(place: RocketMqAddress | RocketMqSource) -> str:
    return f"RocketMQ topic {place.topic} at {place.endpoint}"


def client_settings(rt: Runtime, place: RocketMqAddress | RocketMqSource) -> dict[str, Any]:
    """The arguments that a producer and a consumer share."""
    client = load_client()
    login = login_of(rt, place.auth) or Login("", "")
    credentials = client.Credentials(login.username, login.password)
    return {
        "client_configuration": client.ClientConfiguration(
            place.endpoint, credentials, request_timeout=TIMEOUT_S
        ),
        "tls_enable": place.endpoint.startswith("https://"),
    }


def queues_of(client: Any, place: RocketMqAddress | RocketMqSource) -> list[Any]:
    try:
        return list(client.route_manager.retrieve_topic_route_data(place.topic).message_queues)
    except Exception as error:  # it raises no narrower kind, and keeps the cause to itself
        raise BrokerError(
            f"{name_of(place)} cannot be reached; check the endpoint, the topic and auth"
        ) from error
