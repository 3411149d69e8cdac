"""The official RocketMQ client, made fit to run inside another program."""

import logging
import re
import sys
from importlib import import_module
from types import ModuleType
from typing import Any

from tidegate.connectors.access import TIMEOUT_S, BrokerError, advice_for, authority_of, login_of
from tidegate.project.source_types.brokers import RocketMqTopic
from tidegate.runtime.invocation import Runtime

_LOG_MODULE = "rocketmq.v5.log.log_config"
_CHANNEL_OPTIONS = [
    ("grpc.enable_retries", 0),
    ("grpc.max_receive_message_length", -1),
    ("grpc.use_local_subchannel_pool", 1),
]


def load_client() -> Any:
    """Import the client. Nothing else may, as it has habits that must be changed first."""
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
    # It verifies a certificate, but has no way to be given an authority.
    channel = import_module("rocketmq.v5.client.connection").RpcChannel
    channel._RpcChannel__create_aio_channel = _connect
    return client


def _connect(channel: Any) -> None:
    """What the client passes on as `tls_enable` is our credentials, or None."""
    grpc, own = import_module("grpc"), vars(channel)
    address, tls = own["_RpcChannel__endpoints"].facade, own["_RpcChannel__tls_enabled"]
    if tls:
        made = grpc.aio.secure_channel(address, tls, _CHANNEL_OPTIONS)
    else:
        made = grpc.aio.insecure_channel(address, _CHANNEL_OPTIONS)
    own["_RpcChannel__async_channel"] = made
    own["_RpcChannel__async_stub"] = load_client().grpc_protocol.MessagingServiceStub(made)


def name_of(settings: RocketMqTopic) -> str:
    return f"RocketMQ topic {settings.topic} at {settings.endpoint}"


def client_settings(rt: Runtime, settings: RocketMqTopic) -> dict[str, Any]:
    """The arguments that a producer and a consumer share."""
    client = load_client()
    login = login_of(rt, settings.auth)
    keys = (login.username, login.password) if login else ("", "")
    credentials = client.Credentials(*keys)
    tls = None
    if settings.endpoint.startswith("https://"):
        authority = authority_of(rt, settings.ca)
        tls = import_module("grpc").ssl_channel_credentials(authority and authority.encode())
    # The client takes `https` for a host's name, and then refuses a list of addresses.
    addresses = re.sub("https?://", "", settings.endpoint)
    configuration = client.ClientConfiguration(addresses, credentials, request_timeout=TIMEOUT_S)
    return {"client_configuration": configuration, "tls_enable": tls}


def queues_of(client: Any, settings: RocketMqTopic) -> list[Any]:
    try:
        return list(client.route_manager.retrieve_topic_route_data(settings.topic).message_queues)
    except Exception as error:  # it raises no narrower kind, and keeps the cause to itself
        cause = _why_no_route(client, settings.topic)
        raise BrokerError(f"{name_of(settings)}: {cause}") from error


def _why_no_route(client: Any, topic: str) -> str:
    protocol, endpoints = load_client().grpc_protocol, client.client_configuration.rpc_endpoints
    request = protocol.QueryRouteRequest(topic={"name": topic}, endpoints=endpoints.endpoints)
    answer = client.rpc_client.query_topic_route_async(endpoints, request, client.sign(), TIMEOUT_S)
    if error := answer.exception():
        cause = str(error.details() if hasattr(error, "details") else error)
        return f"{cause}; {advice_for(cause, 'check the endpoint')}"
    status = answer.result().status
    if status.code == protocol.Code.TOPIC_NOT_FOUND:
        return "there is no such topic; create it with mqadmin updateTopic"
    if status.code == protocol.Code.OK:
        return "the proxy gave its route only at the second try; it may just have started"
    return f"{status.message}; check auth, and that it may use the topic"
