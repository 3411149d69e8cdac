"""What a sink's writer does for a table. Most of it needs pyiceberg, so is imported only then."""
