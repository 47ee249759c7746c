"""The `pareto` family: values with a power-law tail above a known minimum, and a gamma prior on its index.

log(value / minimum) is exponential with the tail index as its rate, so `exponential_base` has the rest.
"""

import math
from typing import ClassVar

import numpy as np

from beliefdb.errors import format_value
from beliefdb.stats.distributions.lomax_transforms import LogLomax
from beliefdb.stats.families.base import PredictionTarget
from beliefdb.stats.families.exponential_base import ExponentialRateFamily
from beliefdb.stats.families.field_types import Batch, Positive
from beliefdb.stats.families.field_validation import reject_first_value
from beliefdb.stats.families.gamma_base import GammaPrior
from beliefdb.stats.families.labels import FamilyLabels
from beliefdb.stats.numerics import exact_sums, special_functions
from beliefdb.stats.numerics.exact_sums import Statistics
from beliefdb.validation.json_decoder import StrictStruct


class ParetoKnown(StrictStruct, frozen=True):
    """The smallest possible value."""

    minimum: Positive


class ParetoBatch(Batch, frozen=True):
    """Values of at least the known minimum."""

    forms = (("values",),)

    values: list[Positive] | None = None


class Pareto(ExponentialRateFamily[ParetoKnown, ParetoBatch]):
    """A heavy tail, such as that of large claims. tail_index ~ Gamma(shape, rate), and a value exceeds x
    with probability (known.minimum / x)^tail_index.
    """

    name = "pareto"
    labels = FamilyLabels("a heavy tail above a minimum", "the tail index")
    parameters = ("tail_index",)
    known_type = ParetoKnown
    batch_type = ParetoBatch
    example: ClassVar = {
        "prior": {"shape": 4, "rate": 2},
        "known": {"minimum": 10},
        "batch": {"values": [12.5, 31, 18]},
    }
    statistic_names = ("n", "sum_of_log_ratios")
    sample_size_definition = "shape: the number of values that the prior is worth"
    tolerance = 1e-12

    def summarize_batch(self, batch: ParetoBatch) -> Statistics:
        batch.check_form()
        values, minimum = np.array(batch.values, float), self.known.minimum
        reject_first_value(
            values, values < minimum, f"at least known.minimum, which is {format_value(minimum)}"
        )
        # The subtraction is exact near the minimum, where the logarithm of a ratio would lose its digits.
        log_ratios = np.log1p((values - minimum) / minimum)
        return {"n": len(values), "sum_of_log_ratios": exact_sums.sum_exactly(log_ratios)}

    def get_predictive(self, prior: GammaPrior, totals: Statistics, target: PredictionTarget) -> LogLomax:
        posterior = self.compute_posterior(prior, totals)
        return LogLomax(posterior.shape, posterior.rate, self.known.minimum)

    def log_evidence_constant(self, statistics: Statistics, batch: ParetoBatch | None) -> float:
        """Return the constant for the log ratios plus the log Jacobian, which is -sum(log(value))."""
        n, sum_of_log_ratios = self.to_float_summary(statistics)
        log_jacobian = -sum_of_log_ratios - n * math.log(self.known.minimum)
        return special_functions.gamma_max_log_likelihood(n, sum_of_log_ratios) + log_jacobian

    def may_be_censored(self, batch: ParetoBatch | None) -> bool:
        return False
