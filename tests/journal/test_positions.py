from hypothesis import given
from hypothesis import strategies as st

from tests.support.flows import kafka_event
from tidegate.connectors.kafka import source as kafka
from tidegate.events.batches import Stretches
from tidegate.journal import positions
from tidegate.journal.log import Partition
from tidegate.project.sources import KafkaSource

SOURCE = KafkaSource(type="kafka", brokers=["b1.example.com:9092"], topic="t")
small = st.integers(0, 6)
held = st.dictionaries(st.sampled_from("012"), st.builds(Partition, small.map(str), small))
stretches = st.dictionaries(
    st.integers(0, 2), st.tuples(small, small, st.integers(1, 3)), min_size=1
)


@given(stretches, held)
def test_a_batch_in_columns_moves_its_lanes_as_its_records_would(by_partition, before):
    batches = {}
    for partition, (offset, time_ms, amount) in by_partition.items():
        event = kafka_event([1] * amount, offset=offset, partition=partition, timestamp=time_ms)
        batches |= event["records"]
    columns = kafka.records(SOURCE, {"records": batches})
    assert isinstance(columns, Stretches)
    records = list(columns)
    assert positions.touched(columns) == positions.touched(records)
    sifted, expected = positions.sift(columns, before), positions.sift(records, before)
    assert sifted._replace(fresh=list(sifted.fresh)) == expected
    assert positions.advanced(sifted.fresh, before) == positions.advanced(expected.fresh, before)
