"""Takes a source's records through a pipe's stages, and commits them to its journal."""
