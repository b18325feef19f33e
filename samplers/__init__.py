"""PyMC step methods, the compiled moves behind them, and enumeration."""
