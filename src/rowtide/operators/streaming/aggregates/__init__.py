"""Aggregate functions, and GROUP BY without a window."""
