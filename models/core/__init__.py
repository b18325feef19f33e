"""The protocol behind every likelihood, and its place in a PyMC model."""
