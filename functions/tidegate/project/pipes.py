"""A pipe and its targets."""

from typing import Literal

from pydantic import Field

from tidegate.project.sources import Address, Source
from tidegate.project.transforms import Step
from tidegate.project.values import KB, MB, Duration, JsonPath, Model, Name, Pattern, Size
from tidegate.times import DAY_MS, SECOND_MS


class Batch(Model):
    count: int = Field(1, ge=1, le=10_000)
    interval_ms: Duration = Field(0, alias="interval", le=15 * SECOND_MS)
    size_bytes: Size = Field(64 * KB, alias="size", ge=1, le=4 * MB)


class Target(Model):
    """Exactly one of `sink`, `workflow`, `function` and `forward`."""

    sink: Name | None = None
    workflow: Name | None = None
    function: str | None = None
    forward: Address | None = None
    when: Pattern | Literal["otherwise"] | None = None
    format: Literal["cloudevents", "raw"] = "cloudevents"
    batch: Batch = Field(default_factory=Batch)

    @property
    def name(self) -> str:
        """What its cursor and counts are stored under, so unique within a pipe."""
        if to := self.forward:
            if to.type == "sqs":
                return f"forward:sqs:{to.queue}"
            return f"forward:{to.type}:{to.bus if to.type == 'eventbridge' else to.topic}"
        if self.sink:
            return f"sink:{self.sink}"
        return f"workflow:{self.workflow}" if self.workflow else f"function:{self.function}"


class Dedupe(Model):
    key: JsonPath
    window_ms: Duration = Field(DAY_MS, alias="window", ge=SECOND_MS)


class Pipe(Model):
    source: Source
    dedupe: Dedupe | None = None
    filter: Pattern | None = None
    transform: list[Step] = []
    to: list[Target]
    retry: Literal["exponential", "backoff"] = "exponential"
    tolerance: Literal["allowed", "prohibited"] = "allowed"
    dead_letter: Address | Literal["none"] | None = None
