"""One module a source that can be asked what it still holds."""
