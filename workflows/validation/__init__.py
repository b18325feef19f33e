"""Refits: on other rows, or under other settings."""
