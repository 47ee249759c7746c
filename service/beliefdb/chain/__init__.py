"""Define a belief's hash chain: its entries, the state transition, and replay. This package does no I/O."""
