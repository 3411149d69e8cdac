"""From the YAML of a project file to a `Project`, with every mistake in it."""
