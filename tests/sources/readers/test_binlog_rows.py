from decimal import Decimal
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st
from pymysqlreplication.constants import FIELD_TYPE

from tidegate.events import exact_json
from tidegate.sources.readers.binlog_rows import Place, plain_row

places = st.builds(
    Place,
    st.integers(1, 2**31),
    st.integers(4, 2**32),
    st.integers(0, 10**8),
    st.integers(0, 10**5),
)


@given(places, places)
def test_positions_compare_as_places_do_and_give_them_back(one, other):
    assert (one.position < other.position) == (one < other)
    assert Place.of(one.position) == one


def test_mysqls_json_columns_come_as_json():
    """MariaDB has no such column, so the tests against a server never meet one."""
    row = {"doc": {b"tags": [b"\xc3\xa9", 1, None], b"price": Decimal("1.10")}}
    plain = plain_row(row, [SimpleNamespace(type=FIELD_TYPE.JSON)], {})
    assert exact_json.dumps(plain).decode() == '{"doc":{"tags":["é",1,null],"price":1.10}}'
