"""The commands of the README and of the manual, run as they are printed."""

import json
import os
import re
import shutil
import sys
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import pytest
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from tests.intake.registries.server import RegistryServer
from tests.repair.search import places_of
from tests.support.flows import kafka_event
from tests.support.outside import REPOSITORY, free_port
from tests.support.processes import run, sealed_environment

PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
AVRO = "An Avro topic"


def sections_of(name):
    page = (REPOSITORY / "docs" / name).read_text("utf-8")
    return dict(re.findall(r"^## (.*?)\n(.*?)(?=^## |\Z)", page, re.M | re.S))


RECIPES = sections_of("recipes.md")


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page, re.M | re.S)


def follow(page, folder, path=PATH):
    """Run the `sh` blocks, writing each block that starts with a file's name on the way."""
    script = ""
    for kind, text in blocks(page):
        if kind == "sh":
            script += text
        elif named := re.match(r"# (\S+\.\w+)\n", text):
            script += f"cat > {named[1]} <<'FILE'\n{text}FILE\n"
    # CI runs `make test` itself, and the printed port may be taken.
    script = re.sub(r"\b8000\b", str(free_port()), script.replace("make test\n", ""))
    environment = sealed_environment(folder, PATH=path, TMPDIR=str(folder))
    printed = run(["bash", "-euo", "pipefail", "-c", script], cwd=folder, env=environment).stdout
    lines = [line.split() for line in printed.splitlines()]
    for kind, text in blocks(page):
        for line in text.splitlines() if kind == "text" else ():
            assert line.split() in lines, f"{line!r} was not printed:\n{printed}"
    return printed


def test_the_readme_on_a_fresh_copy(tmp_path):
    copy = tmp_path / "tidegate"
    for name in run(["git", "ls-files"], cwd=REPOSITORY).stdout.splitlines():
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(REPOSITORY / name, copy / name, follow_symlinks=False)
    printed = follow((copy / "README.md").read_text("utf-8"), copy, os.environ["PATH"])
    assert "from 757 orders" in printed
    assert len(list(tmp_path.glob("myshop/.tidegate/buckets/data/orders/**/*.gz"))) == 2


def test_the_tutorial(tmp_path):
    printed = follow((REPOSITORY / "docs" / "tutorial.md").read_text("utf-8"), tmp_path)
    assert "it is open until 2026-03-02T10:02:00Z" in printed
    assert re.search(r'\{"id": ?"[^"]+"\}', printed)


def test_the_repair_page(tmp_path):
    follow((REPOSITORY / "docs" / "repair.md").read_text("utf-8"), tmp_path)
    assert not places_of("ann@example.com", tmp_path / "shop" / ".tidegate")
    assert places_of("bob@example.com", tmp_path / "shop" / ".tidegate")


@pytest.mark.parametrize("name", [name for name in RECIPES if name != AVRO])
def test_a_recipe(tmp_path, name):
    assert "text" in dict(blocks(RECIPES[name]))
    follow(RECIPES[name], tmp_path)


def test_the_avro_recipe(tmp_path):
    """Its orders come as Lambda would deliver them, from Confluent's serializer."""
    with RegistryServer() as registry:
        recipe = RECIPES[AVRO].replace("http://localhost:8081", registry.url)
        found = dict(blocks(recipe))
        serialize = AvroSerializer(registry.client(), found["json"])
        placed = datetime(2026, 3, 2, 9, 30, tzinfo=UTC)
        orders = [{"id": n, "amount": Decimal(f"0.{n}0"), "placed": placed} for n in (1, 2)]
        context = SerializationContext("orders", MessageField.VALUE)
        event = kafka_event([serialize(each, context) for each in orders], topic="orders")
        (tmp_path / "event.json").write_text(json.dumps(event))
        invoked = recipe.replace("```sh\n", "```sh\ntidegate invoke orders event.json\n")
        follow(invoked, tmp_path)
