"""What objects look like: formats, columns, paths and periods."""
