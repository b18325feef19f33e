"""Scores of a Boolean node's parent sets."""
