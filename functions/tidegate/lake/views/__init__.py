"""DuckDB views of fetched objects, whatever their formats and shapes."""
