"""Sources and destinations: one folder for each kind, and what they all share."""
