"""From a PyMC model to the targets of our samplers, and the step methods."""
