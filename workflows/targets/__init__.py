"""Large networks, one target at a time."""
