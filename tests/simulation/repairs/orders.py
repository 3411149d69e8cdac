"""The orders of a few people at a time, and how far each has got at its source."""

import json
from collections import Counter
from itertools import count

from tidegate.times import MINUTE_MS, iso

_KINDS = {"plain": 5, "test": 1.5, "odd": 1.5, "vague": 1.5, "wordy": 1, "gone": 0.7}


class Orders:
    def __init__(self, random, clock):
        self._random, self._clock = random, clock
        self._names = (f"person-{n}@example.com" for n in count())
        self._people = [next(self._names) for _ in range(4)]
        self._pad_chance = random.choice([0, 0.1, 0.4])
        self.made = []  # by `n`
        self.acknowledged = set()
        self.in_flight = Counter()  # how many deliveries have each
        self.forgotten = set()  # the people whom no source will name again
        self.handed_out = []  # for the delivery that is being made

    def make(self, origin):
        random = self._random
        at_ms = self._clock.now_ms() - random.choice([0, 0, 0, 70, 130]) * MINUTE_MS
        order = {
            "n": len(self.made),
            "pipe": origin.partition("-")[0],
            "who": random.choice(self._people),
            "slot": random.randrange(3),
            "kind": random.choices(list(_KINDS), list(_KINDS.values()))[0],
            "cents": random.randrange(1000),
            "at": iso(at_ms),
            "paid": iso(at_ms - random.choice([0, 0, 0, 45]) * MINUTE_MS),
        }
        order |= {"size": "large"} if order["kind"] == "wordy" else {}
        self.made.append(order)
        # A pad makes each blob that it is in too large for its item. The transform drops it.
        is_padded = random.random() < self._pad_chance
        return order | {"pad": "-".join(random.randbytes(7).hex() for _ in range(700 * is_padded))}

    def value(self, order):
        self.handed_out.append(order["n"])
        return order | {"who": "nobody"} if order["who"] in self.forgotten else order

    def body(self, order, delivery):
        return json.dumps(self.value(order))

    def of(self, who):
        return [each for each in self.made if each["who"] == who]

    def is_at_rest(self, who):
        numbers = {each["n"] for each in self.of(who)}
        return numbers <= self.acknowledged and not any(map(self.in_flight.get, numbers))

    def forget(self, who):
        """A source may still repeat their orders, but without the name, which would be new data."""
        self.forgotten.add(who)
        self._people = [next(self._names) if each == who else each for each in self._people]


class Tracked:
    """A source. `on_offer(numbers)` is told of its orders as each consumer begins."""

    def __init__(self, source, orders, on_offer):
        self._source, self._orders, self._on_offer = source, orders, on_offer
        self.produce = source.produce

    @property
    def is_drained(self):
        return self._source.is_drained

    def delivery(self):
        orders, invoke = self._orders, self._source.delivery()
        numbers, orders.handed_out = set(orders.handed_out), []
        orders.in_flight.update(numbers)
        refused = getattr(self._source, "refused", [])

        def tracked(rt):
            self._on_offer(numbers)
            earlier = len(refused)
            try:
                invoke(rt)
            finally:
                orders.in_flight.subtract(numbers)
            orders.acknowledged |= numbers - {order["n"] for order, _ in refused[earlier:]}

        return tracked
