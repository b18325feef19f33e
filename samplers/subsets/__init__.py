"""Moves and enumeration for any likelihood that can score a subset."""
