"""Hive tables in moto's Glue catalog. Use it within `moto.mock_aws`."""

import io

import pyarrow as pa
import pyarrow.parquet as pq

from tests.support.moto_bench import quick_clients

DATABASE = "lake"

_HIVE_IO = "org.apache.hadoop.hive.ql.io"
_STORAGE = {
    "jsonl": {
        "InputFormat": "org.apache.hadoop.mapred.TextInputFormat",
        "OutputFormat": f"{_HIVE_IO}.HiveIgnoreKeyTextOutputFormat",
        "SerdeInfo": {"SerializationLibrary": "org.apache.hive.hcatalog.data.JsonSerDe"},
    },
    "parquet": {
        "InputFormat": f"{_HIVE_IO}.parquet.MapredParquetInputFormat",
        "OutputFormat": f"{_HIVE_IO}.parquet.MapredParquetOutputFormat",
        "SerdeInfo": {"SerializationLibrary": f"{_HIVE_IO}.parquet.serde.ParquetHiveSerDe"},
    },
}
_SCALARS = {pa.int64(): "bigint", pa.float64(): "double", pa.string(): "string"}


def create_database():
    quick_clients().general("glue").create_database(DatabaseInput={"Name": DATABASE})


def create_hive_table(name, columns, location, format_):
    """Over the objects at `location`. `columns` gives each name its Hive type."""
    storage = _STORAGE[format_] | {
        "Location": location,
        # Glue lowers the case of names, and moto does not.
        "Columns": [{"Name": key.lower(), "Type": type_} for key, type_ in columns.items()],
        # moto gives it no default and Trino needs one, so Trino's own CREATE TABLE fails here.
        "NumberOfBuckets": 0,
    }
    table = {"Name": name, "TableType": "EXTERNAL_TABLE", "StorageDescriptor": storage}
    quick_clients().general("glue").create_table(DatabaseName=DATABASE, TableInput=table)


def hive_columns(parquet):
    """The columns of a Parquet object, each with its Hive type."""
    return {each.name: _hive_type(each.type) for each in pq.read_schema(io.BytesIO(parquet))}


def _hive_type(type_):
    if pa.types.is_struct(type_):
        members = ",".join(f"{each.name}:{_hive_type(each.type)}" for each in type_)
        return f"struct<{members}>"
    if pa.types.is_list(type_):
        return f"array<{_hive_type(type_.value_type)}>"
    if pa.types.is_decimal(type_):
        return f"decimal({type_.precision},{type_.scale})"
    return _SCALARS[type_]
