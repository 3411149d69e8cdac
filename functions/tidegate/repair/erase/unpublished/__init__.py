"""The records that no view shows: pending, invalid, archived and failed ones, and work files."""
