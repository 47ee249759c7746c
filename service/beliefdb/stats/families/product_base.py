"""The base class of families whose likelihood and prior are products of those of scalar families.

The parts are independent before and after any data, so each is fitted to a population or followed over time
on its own. The first parameter combines them.
"""

from abc import abstractmethod
from collections.abc import Sequence
from itertools import islice
from typing import Any

from msgspec.structs import astuple

from beliefdb.stats.distributions import Continuous, Distribution
from beliefdb.stats.families.field_types import Batch
from beliefdb.stats.families.mixable_base import MixableFamily
from beliefdb.stats.families.scalar_base import AnyScalarFamily
from beliefdb.stats.numerics.exact_sums import Statistics
from beliefdb.validation.json_decoder import StrictStruct


class ProductFamily[Prior: StrictStruct, Known: StrictStruct, Data: Batch](MixableFamily[Prior, Known, Data]):
    """A family whose hyperparameters are those of each of `parts` in turn."""

    parts: tuple[AnyScalarFamily, ...]

    @abstractmethod
    def split_statistics(self, statistics: Statistics) -> tuple[Statistics, ...]:
        """Return the statistics of each part."""

    @abstractmethod
    def predict_mle(self, prior: Prior, count: float) -> Continuous | None:
        """Approximate the predictive distribution of the first parameter's estimate from `count` values.

        The result is None if `count` is too small for the approximation.
        """

    @abstractmethod
    def solve_prior(self, interval: Sequence[float], level: float, sample_size: float, share: float) -> Prior:
        """Return the prior, worth `sample_size` values, whose first parameter has `interval` at `level`.

        `share` is the prior mean of the first part's parameter.
        """

    def split_prior(self, prior: Prior) -> list[Any]:
        """Return the prior of each part."""
        hyperparameters = iter(astuple(prior))
        return [
            part.prior_type(*islice(hyperparameters, len(part.prior_type.__struct_fields__)))
            for part in self.parts
        ]

    def join_priors(self, priors: Sequence[Any]) -> Prior:
        """Invert `split_prior`."""
        return self.prior_type(*[value for prior in priors for value in astuple(prior)])

    def validate_prior(self, prior: Prior) -> Prior:
        return self.join_priors(
            [
                part.validate_prior(factor)
                for part, factor in zip(self.parts, self.split_prior(prior), strict=True)
            ]
        )

    def compute_posterior(self, prior: Prior, totals: Statistics) -> Prior:
        arguments = zip(self.parts, self.split_prior(prior), self.split_statistics(totals), strict=True)
        return self.join_priors(
            [part.compute_posterior(*part_arguments) for part, *part_arguments in arguments]
        )

    def get_test_statistics(
        self, prior: Prior, totals_before: Statistics, statistics: Statistics, batch: Data | None
    ) -> list[tuple[Distribution, float]]:
        splits = (
            self.split_prior(prior),
            self.split_statistics(totals_before),
            self.split_statistics(statistics),
        )
        return [
            test
            for part, part_prior, part_totals, part_statistics in zip(self.parts, *splits, strict=True)
            for test in part.get_test_statistics(part_prior, part_totals, part_statistics, None)
        ]


AnyProductFamily = ProductFamily[Any, Any, Any]
