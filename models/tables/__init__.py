"""Truth tables: a cell for each state of the selected inputs."""
