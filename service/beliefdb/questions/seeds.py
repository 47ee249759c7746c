"""Random seeds. A response reports its seed, so that a client can reproduce it."""

import secrets

import numpy as np

from beliefdb import limits


def create_seeded_rng(seed: int | None) -> tuple[int, np.random.Generator]:
    """Return `seed`, or a random seed if it is None, and a generator that is initialized with it."""
    if seed is None:
        seed = secrets.randbelow(limits.MAX_VERSION)
    return seed, np.random.default_rng(seed)
