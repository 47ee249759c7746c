"""Analyze priors and posteriors with algorithms that are independent of the family."""
