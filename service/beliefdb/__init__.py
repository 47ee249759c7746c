"""Store Bayesian beliefs in a verifiable ledger. `Client` is the entry point for Python programs."""

lazy from beliefdb.client import Client

__all__ = ["Client"]
