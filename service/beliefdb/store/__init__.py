"""Provide database access: connections, transactions, tables and all SQL statements."""

from beliefdb.store.database import Database
from beliefdb.store.queries import Queries
from beliefdb.store.transaction import Transaction

__all__ = ["Database", "Queries", "Transaction"]
