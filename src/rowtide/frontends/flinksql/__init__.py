"""Flink SQL scripts: their statements, the connectors of their tables, and the planner of their queries."""
