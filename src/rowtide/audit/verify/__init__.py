"""Compares a job's keyed targets with their sources."""
