"""One module a source: its Lambda event in, records out."""
