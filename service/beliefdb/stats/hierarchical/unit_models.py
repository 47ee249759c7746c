"""The hierarchical model of a set of units, as rankings and fitted priors use it."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from beliefdb.errors import Invalid
from beliefdb.schemas.responses import Estimate
from beliefdb.stats.analysis import empirical_bayes
from beliefdb.stats.analysis.estimates import compute_estimate
from beliefdb.stats.analysis.evidence import combine_p_values
from beliefdb.stats.distributions import Continuous
from beliefdb.stats.families.mixture import MixtureFamily
from beliefdb.stats.families.product_base import AnyProductFamily, ProductFamily
from beliefdb.stats.families.scalar_base import AnyScalarFamily
from beliefdb.stats.hierarchical import funnel, outliers, shrinkage
from beliefdb.stats.hierarchical.population import Population, fit_population, has_data
from beliefdb.stats.numerics.exact_sums import Statistics
from beliefdb.stats.numerics.precision_errors import create_precision_error


class ScalarUnitModel(NamedTuple):
    """The population of a scalar family's `units`, all of which have data."""

    population: Population
    units: Sequence[Statistics]

    def estimate_units(self, units: Sequence[Statistics], level: float) -> list[dict[str, Estimate]]:
        """Return the estimates of each of `units`, which is a unit of the population or has no data."""
        summaries = self.population.conjugate.family.to_float_summaries(units)
        return shrinkage.estimate_units(self.population, summaries, level)

    def compute_rank_intervals(self, level: float) -> list[tuple[int, int]]:
        """Return the equal-tailed interval of each unit's rank, where 1 is the lowest parameter."""
        return shrinkage.compute_rank_intervals(self.population, level)

    def assess_units(self) -> tuple[list[float | None], ScalarUnitModel]:
        """Return each unit's p-value, or None if there are too few units, and the model without outliers."""
        if len(self.units) < outliers.MIN_ASSESSED_UNIT_COUNT:
            return [None] * len(self.units), self
        surprises, reference = outliers.assess_units(self.population)
        return surprises.tolist(), self._replace(population=reference)

    def describe_population(self) -> tuple[Any, list[str]]:
        """Return one prior that describes the population, and the quantities in which the units are alike.

        If the units are alike, the maximum-likelihood spread is mostly noise and can be far too small, so the
        prior approximates the predictive prior instead.
        """
        prior, pooled, _ = empirical_bayes.fit_prior(self.population.conjugate.family, self.units)
        if "mean" not in pooled and self.population.are_units_alike():
            prior, pooled = None, ["mean", *pooled]
        return prior or self.population.compute_conjugate_prior(), pooled

    def fit_prior(self) -> Any:
        """Return the prior with the highest marginal likelihood, unless it is infinitely narrow."""
        fit = empirical_bayes.fit_prior(self.population.conjugate.family, self.units)
        if fit.is_degenerate:
            raise Invalid(
                "the best-fitting prior is not finite: each unit has only one outcome, or too little data to "
                "estimate how units vary; give each more data"
            )
        return fit.prior or self.population.compute_conjugate_prior()

    def compute_predictive_prior(self) -> Any:
        """Return the distribution of a new unit's parameter, as a mixture."""
        return self.population.compute_predictive_prior()

    def build_funnel(
        self, totals_by_name: Mapping[str, Statistics], flags: Sequence[bool | None]
    ) -> funnel.Funnel:
        """Return the funnel of the population, with a unit for each of the totals and `flags`."""
        return funnel.build_funnel(self.population, totals_by_name, flags)


class ProductUnitModel(NamedTuple):
    """A population for each part of a product family. Its methods are those of `ScalarUnitModel`."""

    family: AnyProductFamily
    parts: list[ScalarUnitModel]
    units: Sequence[Statistics]

    def estimate_units(self, units: Sequence[Statistics], level: float) -> list[dict[str, Estimate]]:
        """Return the estimates of each of `units`, from one conjugate posterior for each part."""
        return [
            {
                name: compute_estimate(marginal, level)
                for name, marginal in zip(self.family.parameters, marginals, strict=True)
            }
            for marginals in self._compute_marginals(units)
        ]

    def compute_rank_intervals(self, level: float) -> list[tuple[int, int]]:
        """Return the interval of each unit's rank, from independent samples of the units' posteriors."""
        first_marginals = [marginals[0] for marginals in self._compute_marginals(self.units)]
        return shrinkage.compute_independent_rank_intervals(first_marginals, level)

    def assess_units(self) -> tuple[list[float | None], ProductUnitModel]:
        """Return each unit's p-value for a difference in any part, and the model without outliers."""
        p_values: list[list[float | None]] = [[] for _ in self.units]
        references = []
        for family, part, units in zip(
            self.family.parts, self.parts, _split_units(self.family, self.units), strict=True
        ):
            surprises, reference = part.assess_units()
            references.append(reference)
            indexes = (index for index, unit in enumerate(units) if has_data(family, unit))
            for index, surprise in zip(indexes, surprises, strict=True):
                p_values[index].append(surprise)
        return list(map(combine_p_values, p_values)), self._replace(parts=references)

    def describe_population(self) -> tuple[Any, list[str]]:
        """Return one prior that describes the population. Means are alike if they are in each part."""
        priors, pooled_by_part = zip(*[part.describe_population() for part in self.parts], strict=True)
        pooled = ["mean"] if all("mean" in pooled for pooled in pooled_by_part) else []
        if any("spread" in pooled for pooled in pooled_by_part):
            pooled.append("spread")
        return self.family.join_priors(priors), pooled

    def fit_prior(self) -> Any:
        """Return the product of the priors that fit each part."""
        return self.family.join_priors([part.fit_prior() for part in self.parts])

    def compute_predictive_prior(self) -> Any:
        """Return a mixture whose marginal for each part is that part's predictive prior.

        Components are paired by cumulative weight, because all combinations would exceed the limit.
        """
        mixtures = [
            MixtureFamily(family).split_prior(part.compute_predictive_prior())
            for family, part in zip(self.family.parts, self.parts, strict=True)
        ]
        boundaries = [list(accumulate(weights))[:-1] for weights, _ in mixtures]
        edges = np.unique(np.clip([0.0, 1.0, *np.concatenate(boundaries)], 0, 1))
        components = [
            self.family.join_priors(
                [
                    priors[np.searchsorted(ends, start, "right")]
                    for (_, priors), ends in zip(mixtures, boundaries, strict=True)
                ]
            )
            for start in edges[:-1]
        ]
        return MixtureFamily(self.family).join_components(np.diff(edges).tolist(), components)

    def build_funnel(
        self, totals_by_name: Mapping[str, Statistics], flags: Sequence[bool | None]
    ) -> funnel.Funnel:
        """Return the funnel of the population, with a unit for each of the totals and `flags`."""
        prior = self.family.join_priors([part.population.compute_conjugate_prior() for part in self.parts])
        return funnel.build_product_funnel(self.family, prior, totals_by_name, flags)

    def _compute_marginals(self, units: Sequence[Statistics]) -> Iterator[tuple[Continuous, ...]]:
        """Yield the marginals of each of `units`."""
        posteriors_by_part = [
            shrinkage.compute_unit_posteriors(part.population, family.to_float_summaries(part_units))
            for family, part, part_units in zip(
                self.family.parts, self.parts, _split_units(self.family, units), strict=True
            )
        ]
        for posteriors in zip(*posteriors_by_part, strict=True):
            marginals = self.family.get_marginals(self.family.join_priors(posteriors))
            if marginals is None:
                raise create_precision_error()
            yield marginals


type UnitModel = ScalarUnitModel | ProductUnitModel


def fit_unit_model(family: AnyScalarFamily | AnyProductFamily, units: Sequence[Statistics]) -> UnitModel:
    """Return the hierarchical model of `units`, each of which must have data."""
    if not isinstance(family, ProductFamily):
        return ScalarUnitModel(fit_population(family, units), units)
    parts = []
    for part, part_units in zip(family.parts, _split_units(family, units), strict=True):
        units_with_data = [unit for unit in part_units if has_data(part, unit)]
        parts.append(ScalarUnitModel(fit_population(part, units_with_data), units_with_data))
    return ProductUnitModel(family, parts, units)


def _split_units(family: AnyProductFamily, units: Sequence[Statistics]) -> list[list[Statistics]]:
    """Return, for each part of `family`, the statistics of every unit."""
    splits = list(map(family.split_statistics, units))
    return [[split[index] for split in splits] for index in range(len(family.parts))]
