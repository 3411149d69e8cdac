"""What every worker stands on: the invocation, tasks, leases and the tick."""
