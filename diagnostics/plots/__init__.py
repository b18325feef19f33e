"""What a fit says, as figures."""
