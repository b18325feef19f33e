"""Compiled building blocks: the numba runtime, vector types, cell counts and screens. No PyMC."""
