"""Keyed state: columnar tables that are reached a batch at a time, and checkpointed as deltas."""
