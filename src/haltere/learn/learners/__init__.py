"""One file for each of rsl-rl's algorithms: its configuration, and what it carries."""
