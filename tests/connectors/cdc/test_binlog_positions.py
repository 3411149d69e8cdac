from hypothesis import given
from hypothesis import strategies as st

from tidegate.connectors.cdc.binlog.events import Position

places = st.builds(
    Position,
    st.integers(1, 2**31),
    st.integers(4, 2**32),
    st.integers(0, 10**8),
    st.integers(0, 10**5),
)


@given(places, places)
def test_positions_compare_as_places_do_and_give_them_back(one, other):
    assert (one.position < other.position) == (one < other)
    assert Position.of(one.position) == one
