"""The regression engine: one chain over subsets and coefficients, for any outcome."""
