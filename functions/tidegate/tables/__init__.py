"""Iceberg tables. Importing a module here loads pyiceberg, which only some bundles have."""
