"""Parse files into typed rows."""
