"""What a run waits for in other workflows and in sinks, and what late data does to it."""
