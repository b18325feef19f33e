"""Boolean networks, their files, and the rows that they are learned from."""
