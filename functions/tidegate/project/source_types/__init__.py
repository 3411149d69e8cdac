"""The settings of each type of source. `project.sources` has their union."""
