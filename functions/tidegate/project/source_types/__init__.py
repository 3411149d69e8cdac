"""The settings of each type of source. Other packages import them from `project.sources`."""
