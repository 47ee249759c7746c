"""Verify a ledger, export it to a file, verify that file, and restore it into a database."""
