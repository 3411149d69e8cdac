"""The project on moto."""
