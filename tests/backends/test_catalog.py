"""What every catalog of Iceberg tables promises."""

import pytest

from tests.backends.aws.moto_glue import listing
from tidegate.backends.ports import ConflictError


@pytest.mark.parametrize("name", ["orders", "theirs.orders"])
def test_a_write_holds_only_over_the_entry_that_was_read(bench, name):
    catalog = bench.rt.catalog
    if hasattr(bench, "clients"):
        bench.clients.general("glue").create_database(DatabaseInput={"Name": "theirs"})
    assert catalog.get(name) is None
    catalog.put(name, listing(1), None)
    first = catalog.get(name)
    assert first.metadata_location == listing(1).metadata_location
    catalog.put(name, listing(2), first)
    for stale in (None, first):
        with pytest.raises(ConflictError):
            catalog.put(name, listing(3), stale)
    second = catalog.get(name)
    assert second.metadata_location == listing(2).metadata_location
    assert second.version != first.version
    assert [each for each in ("orders", "theirs.orders") if catalog.get(each)] == [name]
