"""Look-ups by key. The server joins a batch of keys to the table, and so compares them by its own rules."""
