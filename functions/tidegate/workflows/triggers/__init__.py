"""What starts runs by time: schedules and backfills."""
