"""One module a kind of destination, for `forward` and `dead_letter`."""
