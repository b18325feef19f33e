"""What a fit says, as tables."""
