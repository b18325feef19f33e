"""Priors, likelihoods, builders and the settings of the papers."""
