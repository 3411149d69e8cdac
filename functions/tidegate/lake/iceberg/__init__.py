"""Apache Iceberg, format version 2: its metadata and its files, with no store behind them."""
