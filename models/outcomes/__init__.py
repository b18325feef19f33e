"""Kinds of outcome. Each checks ``y``, and gives a row's likelihood, predictions, scores and words."""
