"""From a project to a running stack: its template, its bundle and its deployment."""
