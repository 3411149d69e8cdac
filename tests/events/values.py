"""Random JSON for property tests."""

from hypothesis import strategies as st


def json_values(texts):
    numbers = st.integers(-3, 3) | st.floats(allow_nan=False, allow_infinity=False)
    return st.recursive(
        st.none() | st.booleans() | numbers | texts,
        lambda inner: st.lists(inner, max_size=4) | st.dictionaries(texts, inner, max_size=3),
        max_leaves=12,
    )
