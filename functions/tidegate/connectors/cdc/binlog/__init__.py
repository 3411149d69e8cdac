"""Reads MySQL's and MariaDB's binary log, as a replica does."""
