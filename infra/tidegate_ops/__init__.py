"""What an operator runs. Only `tidegate_ops.testing` is public."""
