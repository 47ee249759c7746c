"""The use cases of reading and writing beliefs. They take and return values, and know nothing of HTTP."""

from beliefdb.ledger.ledger import Ledger

__all__ = ["Ledger"]
