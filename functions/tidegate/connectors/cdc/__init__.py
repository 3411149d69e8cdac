"""Changes to a database's rows."""
