"""Validation of user input: JSON, strings and timestamps."""
