"""Checks an `http` source's lists and signature."""

import re
from collections.abc import Iterator
from ipaddress import ip_interface

from tidegate.loader.checks.findings import Finding
from tidegate.project.model import Project
from tidegate.project.source_types.http import Allow, HttpSource, Signature
from tidegate.project.values import HEADER_NAME, KeyPath

ALLOW_LIST_MAX = 100

_DOMAIN = re.compile(r"(\*\.)?[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*\.?", re.IGNORECASE | re.ASCII)
_HOST_IN_URL = re.compile(r"(?:\w+://)?([^/:]+).*")


def check_http(project: Project) -> Iterator[Finding]:
    for name, pipe in project.pipes.items():
        key_path, source = ("pipes", name, "source"), pipe.source
        if not isinstance(source, HttpSource):
            continue
        if not source.methods:
            yield _empty(key_path, "methods", "take POST")
        if not source.protocols:
            yield _empty(key_path, "protocols", "take both https and http")
        if source.allow:
            yield from _check_allow((*key_path, "allow"), source.allow)
        if source.signature:
            yield from _check_signature_header((*key_path, "signature", "header"), source.signature)


def _empty(key_path: KeyPath, key: str, default: str) -> Finding:
    problem = f"{key} is empty, so every request would be refused"
    return Finding((*key_path, key), problem, f"add an entry, or leave {key} out to {default}")


def _check_allow(key_path: KeyPath, allow: Allow) -> Iterator[Finding]:
    if not allow.model_fields_set:
        yield Finding(key_path, "allow has no list", "add cidrs or domains, or leave allow out")
    for key, entries, check_entry in [
        ("cidrs", allow.cidrs, _check_cidr),
        ("domains", allow.domains, _check_domain),
    ]:
        # A key with nothing after it is an empty list too, and must not let everyone in.
        if not entries:
            if key in allow.model_fields_set:
                yield _empty(key_path, key, "allow all")
        elif len(entries) > ALLOW_LIST_MAX:
            problem = f"{key} has {len(entries):,} entries, and the limit is {ALLOW_LIST_MAX}"
            yield Finding((*key_path, key), problem, "cover several with one wider entry")
        else:
            for index, entry in enumerate(entries):
                yield from check_entry((*key_path, key, index), entry)


def _check_cidr(key_path: KeyPath, cidr: str) -> Iterator[Finding]:
    try:
        written = ip_interface(cidr)
    except ValueError:
        fix = "write it as 203.0.113.7, 203.0.113.0/24 or 2001:db8::/32"
        yield Finding(key_path, f"{cidr!r} is not an IP address or block", fix)
        return
    if written.ip != written.network.network_address:
        fix = f"write {written.network} if you mean that, or {written.ip} for the one address"
        yield Finding(key_path, f"{cidr} allows the whole of {written.network}", fix, warning=True)


def _check_domain(key_path: KeyPath, domain: str) -> Iterator[Finding]:
    if _DOMAIN.fullmatch(domain):
        return
    host = _HOST_IN_URL.fullmatch(domain)
    if host and _DOMAIN.fullmatch(host[1]):
        fix = f"write only the host, {host[1]}"
    elif not domain.isascii():
        fix = "write it as browsers send it, in its xn-- form"
    else:
        fix = "write it as example.com, or as *.example.com for its subdomains"
    yield Finding(key_path, f"{domain!r} is not a domain", fix)


def _check_signature_header(key_path: KeyPath, signature: Signature) -> Iterator[Finding]:
    if "header" in signature.model_fields_set and signature.scheme != "hmac-sha256":
        problem = f"the {signature.scheme} scheme has a header of its own"
        yield Finding(key_path, problem, "leave header out, or use the scheme hmac-sha256")
    elif not HEADER_NAME.fullmatch(signature.header):
        problem = f"{signature.header!r} is not the name of a header"
        yield Finding(key_path, problem, "write it as X-Signature, with no colon or space")
