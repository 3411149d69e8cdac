"""What is particular to Glue. pyiceberg's own Glue catalog stands for the other tools."""

import json

import pytest
from pyiceberg.catalog.glue import GlueCatalog

from tests.backends.aws.moto_glue import listing
from tidegate.backends.ports import ConflictError, RefusedError
from tidegate.errors import UnavailableError

DATABASE = "tidegate_faults_test"


@pytest.fixture
def glue(bench):
    return bench.clients.general("glue", read_timeout_s=20)


@pytest.fixture
def catalog(bench):
    return bench.rt.catalog


def stored(glue):
    return glue.get_table(DatabaseName=DATABASE, Name="t")["Table"]


def test_a_commit_keeps_what_people_have_set(catalog, glue):
    catalog.put("t", listing(1, ("Id", "int"), ("gone", "int")), None)
    definition = {key: stored(glue)[key] for key in ("Name", "Parameters", "StorageDescriptor")}
    definition |= {"Description": "Orders", "Owner": "sales"}
    definition["Parameters"]["tier"] = "gold"
    definition["StorageDescriptor"]["Columns"][0] |= {"Comment": "Key", "Parameters": {"pii": "no"}}
    glue.update_table(DatabaseName=DATABASE, TableInput=definition)
    asked = []
    glue.meta.events.register("provide-client-params.*.UpdateTable", lambda **k: asked.append(k))

    catalog.put("t", listing(2, ("new", "string"), ("Id", "bigint")), catalog.get("t"))
    table = stored(glue)
    assert asked[0]["params"]["SkipArchive"]
    assert (table["Description"], table["Owner"]) == ("Orders", "sales")
    assert table["Parameters"] == {
        "tier": "gold",
        "table_type": "ICEBERG",
        "metadata_location": listing(2).metadata_location,
        "previous_metadata_location": listing(1).metadata_location,
    }
    new, key = table["StorageDescriptor"]["Columns"]
    assert (new["Name"], key["Name"], key["Type"], key["Comment"]) == ("new", "id", "bigint", "Key")
    assert (key["Parameters"]["pii"], key["Parameters"]["iceberg.field.id"]) == ("no", "2")
    assert GlueCatalog("judge", client=glue).list_tables(DATABASE) == [(DATABASE, "t")]


def struct_of(fields, letters=1):
    return f"struct<{','.join(f'{n:0{letters}}:int' for n in range(fields))}>"


def test_columns_that_glue_would_refuse_are_left_out_of_its_list(catalog, glue):
    names = ["a", "A", "é" * 128, "two\nlines", "", "\ud800", "prix € 🙂"]
    kinds = ["struct<a\0b:int>", struct_of(3600), struct_of(1000, letters=140), "int"]
    columns = [*((name, "int") for name in names), *zip("wxyz", kinds, strict=True)]
    catalog.put("t", listing(1, *columns), None)
    listed = stored(glue)["StorageDescriptor"]["Columns"]
    assert [each["Name"] for each in listed] == ["a", "prix € 🙂", "z"]

    catalog.put("t", listing(2, *((f"c{n}", "int") for n in range(10_000))), catalog.get("t"))
    listed = stored(glue)["StorageDescriptor"]["Columns"]
    assert len(listed) > 1000
    assert len(json.dumps(listed)) < 210_000


@pytest.mark.parametrize(
    "parameters", [{}, {"table_type": "ICEBERG-VIEW", "metadata_location": "x"}]
)
def test_a_table_of_another_kind_has_no_metadata(catalog, glue, parameters):
    glue.create_table(DatabaseName=DATABASE, TableInput={"Name": "t", "Parameters": parameters})
    assert catalog.get("t").metadata_location == ""


def test_a_missing_database_is_an_outage_and_a_dropped_table_a_conflict(catalog, glue):
    assert catalog.get("typo.t") is None
    with pytest.raises(RefusedError, match=r"Glue has no database typo; run .*Name=typo"):
        catalog.put("typo.t", listing(1), None)
    catalog.put("t", listing(1), None)
    entry = catalog.get("t")
    glue.delete_table(DatabaseName=DATABASE, Name="t")
    with pytest.raises(ConflictError):
        catalog.put("t", listing(2), entry)


def test_the_sdk_s_repeat_of_a_commit_is_a_conflict(catalog, edge):
    for number, operation in enumerate(["glue.CreateTable", "glue.UpdateTable"], 1):
        edge.lose_answer(operation)
        with pytest.raises(ConflictError):
            catalog.put("t", listing(number), catalog.get("t"))
        assert catalog.get("t")[:2] == (listing(number).metadata_location, str(number))


@pytest.mark.parametrize("code", ["AccessDeniedException", "InternalServiceException"])
def test_a_catalog_that_fails_never_looks_empty(catalog, edge, code):
    edge.refuse("glue.GetTable", code)
    with pytest.raises(UnavailableError, match=f"Glue table {DATABASE}.t: .*{code}"):
        catalog.get("t")
