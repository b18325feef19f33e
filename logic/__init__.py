"""Bit-packed columns, cell counts, truth tables and formulas. Nothing here imports PyMC."""
