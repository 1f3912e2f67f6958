"""The operators that SQL queries are planned into."""
