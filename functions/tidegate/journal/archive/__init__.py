"""A pipe's archive: each source record as it came, and what became of it."""
