"""A sum of rules: the predictor adds up a few ANDs, ORs and XORs of the variables."""
