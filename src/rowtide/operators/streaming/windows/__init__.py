"""Windows of time: which rows each has, and their aggregates."""
