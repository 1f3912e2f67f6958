"""A script's statements, but for what is inside its queries."""
