"""Plans queries. Each is bound into a tree of steps, which is then lowered to the operators that it needs."""
