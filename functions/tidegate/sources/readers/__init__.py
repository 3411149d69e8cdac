"""One module a source that the poller reads."""
