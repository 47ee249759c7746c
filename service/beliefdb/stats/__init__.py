"""Statistics. Nothing in this package performs I/O."""
