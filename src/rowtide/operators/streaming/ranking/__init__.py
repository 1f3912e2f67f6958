"""Operators that put rows in order: top-N, deduplication and sorting by time."""
