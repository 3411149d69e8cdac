"""CloudEvents, patterns, paths and transforms. Nothing here does I/O."""
