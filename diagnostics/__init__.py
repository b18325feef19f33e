"""From a trace to answers."""
