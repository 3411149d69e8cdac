"""Deliberate breaks, made in the ports. Each takes the real bucket, and gives an `around`."""

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq


def _rewriting(change):
    def sabotage(bucket):
        def around(name, proceed, arguments):
            if name != "objects.replace" or not arguments[0].startswith("out/"):
                return proceed()
            key, content, etag = arguments
            table = pq.ParquetFile(pa.BufferReader(data := b"".join(content))).read()
            if (changed := change(table)) != table:
                pq.write_table(changed, buffer := pa.BufferOutputStream())
                data = buffer.getvalue().to_pybytes()
            return bucket.replace(key, data, etag)

        return around

    return sabotage


@_rewriting
def dropping_a_row(table):
    return table.slice(1)


@_rewriting
def rounding(table):
    """To one decimal place."""
    for index, column in enumerate(table.schema):
        if pa.types.is_floating(column.type) or pa.types.is_decimal(column.type):
            table = table.set_column(index, column, pc.round(table[index], 1))
    return table


def ignoring_etags(bucket):
    """So an overtaken writer's older object wins."""

    def around(name, proceed, arguments):
        if name != "objects.replace" or not arguments[0].startswith("out/"):
            return proceed()
        bucket.put(arguments[0], b"".join(arguments[1]))
        return True

    return around


def freezing_manifests(bucket):
    """It says that it has replaced a manifest, but keeps one whose revision is the same."""

    def around(name, proceed, arguments):
        if name == "objects.replace" and arguments[0].startswith("_manifests/"):
            old, new = (
                each.partition(b",")[0] for each in (bucket.get(arguments[0]), arguments[1])
            )
            return old == new or proceed()
        return proceed()

    return around
