"""The object store's own faults, which lie below those of the workers."""

from tidegate.backends.ports import RefusedError

_READS = ("objects.head", "objects.get", "objects.stream", "objects.download")


class Store:
    def __init__(self, on_refusal, on_stream):
        self.withheld = None  # the key of an object that cannot be read for now
        self._on_refusal, self._on_stream = on_refusal, on_stream

    def around(self, name, proceed, arguments):
        if name in _READS and arguments[0] == self.withheld:
            self._on_refusal(self.withheld)
            raise RefusedError(f"access to {self.withheld} is denied")
        if name == "objects.stream":
            # Read at once, so that a worker can freeze with an upload's bytes already in hand.
            chunks = list(proceed())
            self._on_stream()
            return iter(chunks)
        return proceed()
