"""List-price cost, from counted calls and measured time."""

import base64
import json
from random import Random

from tests.benchmarks.measuring import Figure, run_job
from tests.benchmarks.servers import servers
from tests.benchmarks.throughput import Race
from tests.benchmarks.workload import order_records
from tests.support.outside import REPOSITORY

# USD in us-east-1.
PRICES = {
    "lambda requests": 0.20e-6,
    "lambda GB-seconds": 0.0000167,
    "sqs requests": 0.40e-6,
    "table writes": 0.625e-6,
    "table reads": 0.125e-6,
    "s3 puts": 5.00e-6,
    "s3 gets": 0.40e-6,
    "log GB": 0.50,
    "metric months": 0.30,
    "api requests": 3.50e-6,
}
FIREHOSE_USD = 0.14
RECORDS = 200_000
WEBHOOKS = 300
_LOG_GB_AN_INVOCATION = 1e-6
# An idle mapping keeps at most five long polls of 20 seconds open.
_POLLS_A_MONTH = 5 * 30 * 86_400 / 20


def run(folder):
    with servers(folder) as environment:
        race = Race(folder, RECORDS, _of_one_kb(order_records(RECORDS)))
        units = _scaled(race.run("orders", "gzip", "metered", env=environment), 1e6 / RECORDS)
        yield from _itemised("a million 1 KB Kafka records", units)
        yield Figure("  against Firehose", _usd(units) / FIREHOSE_USD, "times", at_most=0.2)

        for name in ("plain", "dedupe"):
            used = run_job("webhook_calls", folder / name, name, WEBHOOKS, env=environment)
            units = _scaled(used, 1e6 / WEBHOOKS) | {"api requests": 1e6}
            yield Figure(f"a million webhooks at 10 a second, {name}", _usd(units), "USD")

        (folder / "idle").mkdir()
        units = _scaled(run_job("idle", folder / "idle", env=environment), 30)
        mappings = (REPOSITORY / "template.yaml").read_text().count("Type: SQS")
        units["sqs requests"] += mappings * _POLLS_A_MONTH
        yield from _itemised("the idle example, a month", units | {"metric months": 2}, at_most=2)


def _of_one_kb(records):
    """Each order gains a field of random digits, which compress less well than the rest."""
    random = Random(1)
    for record in records:
        value = base64.b64decode(record["value"])
        padding = json.dumps(random.randbytes(max(0, 1024 - len(value) - 9) // 2).hex())
        padded = value[:-1] + f',"pad":{padding}}}'.encode()
        yield record | {"value": base64.b64encode(padded).decode()}


def _scaled(used, factor):
    units = {name: amount * factor for name, amount in used["units"].items()}
    return units | {"log GB": units["lambda requests"] * _LOG_GB_AN_INVOCATION}


def _usd(units):
    return sum(amount * PRICES[name] for name, amount in units.items())


def _itemised(title, units, **target):
    yield Figure(title, _usd(units), "USD", **target)
    for name, amount in sorted(units.items()):
        yield Figure(
            f"  {amount:,.{0 if amount >= 1 else 3}f} {name}", amount * PRICES[name], "USD"
        )
