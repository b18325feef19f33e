"""Logical formulas: reading, evaluating, shortening and printing them."""
