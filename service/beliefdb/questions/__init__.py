"""Read-only statistical questions about beliefs."""
