"""Readers, input checks, discretisation and simulators."""
