from tests.support.checking import assert_marked


def test_a_suffix_may_not_mislead_readers(tmp_path):
    assert_marked(
        tmp_path,
        """
        name: p
        sinks:
          a: {path: a/, suffix: .gz}  #! expect gzip, but compression is none
          b: {path: b/, suffix: .jsonl.GZ, compression: zstd}  #! end it with .zst
          c: {path: c/, suffix: .parquet}  #! are parquet, but they are jsonl
          d: {path: d/, suffix: .json, format: parquet}  #! are jsonl, but they are parquet
          e: {path: e/, suffix: .csv.gz, compression: gzip}  #! are csv
          f: {path: f/, suffix: .jsonl, compression: gzip}  #! warning: readers that go by name
          g: {path: g/, suffix: "", format: parquet}  #! warning: readers that go by name
          h: {path: h/, suffix: .parquet.gz, format: parquet}  #! warning: .parquet.gz tells
          i: {path: i/, suffix: .zstd, compression: zstd}
          j: {path: j/, suffix: .snappy.parquet, format: parquet, compression: snappy}
          k: {path: k/, suffix: -v2.json.gz, compression: gzip}
          l: {path: l/, suffix: .log}
        """,
    )
