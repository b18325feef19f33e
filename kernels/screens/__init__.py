"""Exhaustive searches over small subsets."""
