"""Moves and enumeration over graphs."""
