"""Joins of two streams, and of a stream with a table that is looked in."""
