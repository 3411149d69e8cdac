"""Whether Lambda could reach the project's brokers and registries. None is contacted."""

import socket
from ipaddress import ip_address

from tidegate.connectors.connector import is_mapped
from tidegate.project.addresses import is_reserved, split_url
from tidegate.project.sources import Address, Source
from tidegate.project.values import Secret, Vpc
from tidegate_ops.deploy.connectors import deployment_of
from tidegate_ops.deploy.mapping_rules import doubts
from tidegate_ops.deploy.usage import destinations
from tidegate_ops.doctor.findings import Finding, NotChecked, Results, attempt
from tidegate_ops.doctor.secrets import read_secret
from tidegate_ops.doctor.target import Target

_NAME_YOUR_OWN = "name your own broker in the project"


def check_brokers(target: Target) -> Results:
    project = target.project
    for name, pipe in project.pipes.items():
        if example := pipe.source.placeholder:
            problem = f"{example} is only an example, so nothing will read pipe {name}'s source"
            yield Finding(problem, f"{_NAME_YOUR_OWN}, or remove the pipe")
        else:
            # A mapping is Lambda's own, and runs outside the functions' network.
            vpc = None if is_mapped(pipe.source) else project.runtime.vpc
            owner = f"pipe {name}"
            yield from attempt(_check_peer(target, owner, pipe.source, vpc), owner)
        if (registry := pipe.source.registry) and not registry.is_glue:
            host = split_url(registry.registry)[0]
            unset_vpc = None if project.runtime.vpc else "`runtime.vpc`"
            yield from _check_host(target, host, f"pipe {name}: the registry at {host}", unset_vpc)
    for address in destinations(project):
        owner = f"the destination of type {address.type}"
        yield from _check_peer(target, owner, address, project.runtime.vpc)
    # Once a source is deployed, its mapping's state has settled these.
    new = {name: pipe for name, pipe in project.pipes.items() if target.is_new_source(name)}
    for doubt in doubts(project.model_copy(update={"pipes": new})):
        problem, _, fix = doubt.partition("; ")
        yield Finding(problem, fix)


def _check_peer(target: Target, owner: str, peer: Source | Address, vpc: Vpc | None) -> Results:
    """`vpc` is that of whatever connects to it, unless it has one of its own."""
    in_vpc = deployment_of(peer).vpc or vpc
    setting = "`vpc`" if "vpc" in type(peer).model_fields else "`runtime.vpc`"
    for url in peer.urls:
        is_secret = isinstance(url, Secret)
        try:
            text = read_secret(target, url.secret).strip() if isinstance(url, Secret) else url
            host = split_url(text)[0]
        except ValueError:
            host = ""
        shown = f"the host in the secret {getattr(url, 'secret', '')}" if is_secret else host
        if host:
            yield from _check_host(target, host, f"{owner}: {shown}", None if in_vpc else setting)
        else:
            yield Finding(f"{owner}: {shown} cannot be read", "store a URL, as scheme://host:port")


def _check_host(target: Target, host: str, shown: str, unset_vpc: str | None) -> Results:
    """In a VPC a name may mean something else than on this machine, so it is not looked up."""
    if is_reserved(f"[{host}]" if ":" in host else host):
        yield Finding(f"{shown} is only an example", _NAME_YOUR_OWN)
        return
    try:
        addresses = [ip_address("127.0.0.1" if host == "localhost" else host)]
    except ValueError:
        if not unset_vpc:
            return
        try:
            addresses = [ip_address(each) for each in target.resolve(host)]
        except (OSError, UnicodeError) as error:
            if getattr(error, "errno", None) == socket.EAI_AGAIN:
                yield NotChecked(f"{shown} could not be looked up, as DNS did not answer")
            else:
                fix = f"mend the name, or add {unset_vpc} if it is known only in a VPC"
                yield Finding(f"{shown} does not resolve", fix)
            return
    if all(each.is_loopback or each.is_unspecified for each in addresses):
        problem = f"{shown} is a loopback address, which in Lambda is the function itself"
        yield Finding(problem, "name an address that AWS can reach, in this stack's `vars`")
    elif unset_vpc and all(each.is_private for each in addresses):
        yield Finding(f"{shown} has only a private address", f"add {unset_vpc} to reach it")
