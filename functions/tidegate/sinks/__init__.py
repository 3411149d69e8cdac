"""Paths, codecs, publishing and sealing."""
