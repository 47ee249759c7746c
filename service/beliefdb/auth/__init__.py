"""Provide permissions, API tokens and browser sessions."""
