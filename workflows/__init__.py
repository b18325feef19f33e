"""Whole jobs: sampling to a precision, enumeration, cross-validation, estimators, saving."""
