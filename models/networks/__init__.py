"""A model for each node of a graph."""
