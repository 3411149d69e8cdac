"""Who may call a webhook: by address, and by the page that the call came from."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from urllib.parse import urlsplit

# `[2001:db8::1]:443`, `192.0.2.1:443` or `192.0.2.1/32`
_DECORATED = re.compile(r"\[(.+)\](?::\d+)?|([\d.]+):\d+|(.+)/(?:32|128)")


def address_is_allowed(cidrs: Sequence[str], source_ip: str) -> bool:
    spellings = _addresses(source_ip)
    return any(address in network(cidr) for cidr in cidrs for address in spellings)


@lru_cache(maxsize=1024)
def network(cidr: str) -> IPv4Network | IPv6Network:
    return ip_network(cidr, strict=False)


def _addresses(source_ip: str) -> list[IPv4Address | IPv6Address]:
    """The caller's address, and the IPv4 address that it stands for. Nothing for other text."""
    decorated = _DECORATED.fullmatch(source_ip)
    try:
        address = ip_address(next(filter(None, decorated.groups())) if decorated else source_ip)
    except ValueError:
        return []
    mapped = address.ipv4_mapped if isinstance(address, IPv6Address) else None
    return [address, mapped] if mapped else [address]


def domain_is_allowed(domains: Sequence[str], headers: Mapping[str, str]) -> bool:
    try:
        host = urlsplit(headers.get("origin") or headers.get("referer", "")).hostname or ""
    except ValueError:
        return False
    return any(_covers(domain.lower().rstrip("."), host.rstrip(".")) for domain in domains)


def _covers(domain: str, host: str) -> bool:
    if domain.startswith("*."):
        return host.endswith(domain[1:]) and len(host) >= len(domain)
    return host == domain
