"""The sampler of a sum of rules, on the regression engine."""
