"""Implement a positive continuous distribution with a point mass at 0."""

import math

import numpy as np
from msgspec import Struct
from numpy.random import Generator

from beliefdb.stats.distributions.base import Continuous
from beliefdb.stats.numerics.transforms import Reals


class ZeroInflated(Struct, frozen=True):
    """Represent a value that is 0 or has the distribution `positive`. It implements `Distribution`.

    Both probabilities are fields, because 1 minus the larger would lose the digits of the smaller.
    """

    zero_probability: float
    nonzero_probability: float
    positive: Continuous

    def mean(self) -> float | None:
        """Return the mean, or None if it does not exist."""
        mean = self.positive.mean()
        return None if mean is None else self.nonzero_probability * mean

    def sd(self) -> float | None:
        """Return the standard deviation, or None if it does not exist."""
        mean, sd = self.positive.mean(), self.positive.sd()
        if mean is None or sd is None:
            return None
        return math.sqrt(self.nonzero_probability) * math.hypot(sd, math.sqrt(self.zero_probability) * mean)

    def quantile(self, tail_probability: float, upper: bool = False) -> float:
        """Return the value with `tail_probability` below it, or above it if `upper`."""
        positive_tail = tail_probability if upper else tail_probability - self.zero_probability
        if not 0 < positive_tail < self.nonzero_probability:
            return 0.0
        return self.positive.quantile(positive_tail / self.nonzero_probability, upper)

    def interval_probability(self, low: float, high: float) -> float:
        """Return P(`low` <= X <= `high`)."""
        probability = self.nonzero_probability * self.positive.interval_probability(low, high)
        return min(1.0, probability + self.zero_probability) if low <= 0 <= high else probability

    def sample(self, rng: Generator, size: int) -> Reals:
        """Return an array of `size` independent random variates."""
        return np.where(rng.random(size) < self.nonzero_probability, self.positive.sample(rng, size), 0.0)
