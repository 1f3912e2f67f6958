"""Flink SQL's `datagen` connector."""

from rowtide.connectors.datagen.source import DatagenOptions, DatagenSource

__all__ = ["DatagenOptions", "DatagenSource"]
