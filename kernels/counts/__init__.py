"""Discrete columns as bits, and the counts and scores of a truth table's cells."""
