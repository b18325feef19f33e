"""Priors over indicators."""
