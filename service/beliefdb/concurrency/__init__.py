"""Provide concurrency primitives: an LRU cache, a limiter and a batcher."""
