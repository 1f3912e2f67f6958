"""Turns table definitions into sources, look-ups and sinks, by Flink's names and options."""

from rowtide.frontends.flinksql.connectors.protocol import Mode
from rowtide.frontends.flinksql.connectors.wiring import Connectors, Feed, Target

__all__ = ["Connectors", "Feed", "Mode", "Target"]
