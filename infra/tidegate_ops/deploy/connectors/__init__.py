"""What each kind of source and destination needs of a stack, in one file named for its type.

That file has `of_source(source)`, and `of_destination(address)` if events can be sent there.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from tidegate.project.source_types.common import SourceBase
from tidegate.project.sources import Address, Source
from tidegate.project.values import File, Secret, Vpc
from tidegate_ops.deploy.existence import Kind
from tidegate_ops.deploy.template.document import Text
from tidegate_ops.deploy.template.policy import Grant

if TYPE_CHECKING:
    from tidegate_ops.deploy.template.consumers import Consumer
    from tidegate_ops.deploy.template.stack import Stack


@dataclass(frozen=True, kw_only=True)
class Deployment:
    # Given the source: adds the pipe's consumer, and the mapping or rule that invokes it.
    add_consumer: Callable[["Consumer", Any], None] | None = None
    # Adds what all the pipes of this kind share. It is called once.
    add_shared: Callable[["Stack"], None] | None = None

    grants: Sequence[Grant] = ()  # of its reader in the poller, or of its producer
    # Given the pipe's name and the source: its probe's. Without this, no probe is planned for.
    probe_grants: Callable[["Stack", str, Any], Iterable[Grant]] | None = None

    is_broker: bool = False  # so a function in a VPC needs a route to it, not an endpoint
    vpc: Vpc | None = None  # from which its settings say that it is reached
    mapping_network: str | None = None  # if Lambda's pollers need routes: where they read from
    mapping_ca: File | Secret | None = None  # which Lambda reads, so a secret must have its form

    resources: Mapping[Kind, str | None] = field(default_factory=dict)  # which doctor looks for
    doubt: str | None = None  # what a live account may refuse, as "problem; fix"
    doubt_outside_vpc: str | None = None  # the same, unless the project has `runtime.vpc`
    stream: Text | None = None  # while its mapping reads this, `start` cannot change
    fixed_by_group: Sequence[str] = ()  # the settings that can change only with `group`


def deployment_of(settings: Source | Address) -> Deployment:
    role = "source" if isinstance(settings, SourceBase) else "destination"
    found: Deployment = resolve_name(f"{__name__}.{settings.type}:of_{role}")(settings)
    return found
