from hypothesis import given
from hypothesis import strategies as st

from tidegate.events.batches import RecordBatch
from tidegate.events.record import Record
from tidegate.journal import positions
from tidegate.journal.log import Partition

small = st.integers(0, 6)
names = st.sampled_from("012")
held = st.dictionaries(names, st.builds(Partition, small.map(str), small))
arrivals = st.lists(st.tuples(names | st.none(), small | st.none(), small), max_size=12)


@given(arrivals, held)
def test_a_record_is_fresh_if_it_is_past_all_that_came_before_it(arrived, before):
    batch = RecordBatch.of(
        Record(str(n), "", time_ms, None, partition=name, position=position)
        for n, (name, position, time_ms) in enumerate(arrived)
    )
    reached = {name: (each.position, each.newest_ms) for name, each in before.items()}
    fresh, moved, looks_recreated = [], set(), False
    for n, (name, position, time_ms) in enumerate(arrived):
        last, newest_ms = reached.get(name, (-1, 0))
        if name is None or position is None:
            fresh.append(str(n))
        elif position > last:
            fresh.append(str(n))
            moved.add(name)
            reached[name] = (position, max(time_ms, newest_ms))
        elif name in before and position <= before[name].position:
            looks_recreated |= time_ms > before[name].newest_ms

    sifted = positions.sift(batch, before)

    assert bool(sifted.recreated) == looks_recreated
    if not looks_recreated:
        assert [record.id for record in sifted.fresh] == fresh
        assert positions.advanced(sifted.fresh, before) == {
            name: Partition(str(reached[name][0]), reached[name][1]) for name in moved
        }
