"""What every worker uses: the invocation, tasks, leases and the tick."""
