"""Provide the Python client. Importing it does not load numpy, scipy, Flask or SQLAlchemy."""

from beliefdb.client.buffered_writer import BufferedWriter, Undelivered
from beliefdb.client.client import Client
from beliefdb.client.models import Belief
from beliefdb.schemas.responses import Entry, Estimate, Receipt

__all__ = ["Belief", "BufferedWriter", "Client", "Entry", "Estimate", "Receipt", "Undelivered"]
