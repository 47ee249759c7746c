"""The HTML views, one blueprint for each module."""
