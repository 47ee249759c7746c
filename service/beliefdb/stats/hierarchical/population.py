"""Fit a population to units, and derive the distribution of a new unit."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import astuple

from beliefdb.errors import Invalid
from beliefdb.stats.analysis.elicitation import validate_fitted_prior
from beliefdb.stats.families.gamma_exponential import GammaExponential
from beliefdb.stats.families.mixable_base import AnyMixableFamily
from beliefdb.stats.families.mixture import MixtureFamily
from beliefdb.stats.families.scalar_base import AnyScalarFamily, SamplingModel
from beliefdb.stats.hierarchical import conjugates
from beliefdb.stats.hierarchical.conjugates import Conjugate
from beliefdb.stats.hierarchical.grid import (
    Components,
    Grid,
    Hyperprior,
    build_grid,
    compute_heterogeneity_deviance,
    create_hyperprior,
    merge_columns,
    merge_similar_rows,
)
from beliefdb.stats.numerics.exact_sums import Statistics
from beliefdb.stats.numerics.transforms import Reals

# A spread of 0 is on the boundary, so the deviance is 0 or chi-squared(1) with equal probability.
_CRITICAL_DEVIANCE = 2.706
_CONJUGATE_CLASSES: dict[SamplingModel, Callable[[AnyScalarFamily], Conjugate]] = {
    "binomial": conjugates.BetaConjugate,
    "negative_binomial": conjugates.NegativeBinomialConjugate,
    "poisson": conjugates.PoissonConjugate,
    "exponential": conjugates.ExponentialConjugate,
    "variance": conjugates.VarianceConjugate,
}


class Population(NamedTuple):
    """The posterior of a population's hyperparameters, given the units whose data is `summaries`."""

    conjugate: Conjugate
    hyperprior: Hyperprior
    summaries: Reals
    grid: Grid

    def select_units(self, is_selected: Reals) -> Population:
        """Return the population given only the units where `is_selected` is true."""
        if is_selected.all():
            return self
        summaries = self.summaries[:, is_selected]
        return self._replace(summaries=summaries, grid=build_grid(self.conjugate, self.hyperprior, summaries))

    def are_units_alike(self) -> bool:
        """Return whether a likelihood ratio test at the 5% level accepts that the spread is 0."""
        return compute_heterogeneity_deviance(*self) < _CRITICAL_DEVIANCE

    def predict_new_unit(self) -> Components:
        """Return the distribution of a new unit's parameter, with a component for each row of the grid."""
        grid = self.grid
        return merge_columns(self.conjugate, Components(grid.get_weights(), grid.locations, grid.variances))

    def compute_predictive_prior(self) -> Any:
        """Return the distribution of a new unit's parameter, as a mixture of a few of the family's priors.

        This is the meta-analytic predictive prior of Schmidli et al. (2014).
        """
        components = merge_similar_rows(self.conjugate, self.grid, self.predict_new_unit())
        weights, locations, variances = (array[:, 0] for array in components)
        priors = list(map(self._create_valid_prior, locations, variances, strict=True))
        return MixtureFamily(self.conjugate.family).join_components(np.minimum(weights, 1).tolist(), priors)

    def compute_conjugate_prior(self) -> Any:
        """Return one prior of the family, with the typical location and variance of a new unit.

        It averages standard deviations, because with few units the largest spreads dominate a mean variance.
        """
        weights, locations, variances = (array[:, 0] for array in self.predict_new_unit())
        location = np.average(locations, weights=weights / variances)
        return self._create_valid_prior(location, np.average(np.sqrt(variances), weights=weights) ** 2)

    def _create_valid_prior(self, location: float, variance: float) -> Any:
        """Return the prior with `location` and `variance`, or raise Invalid if no belief would accept it."""
        family = self.conjugate.family
        hyperparameters = astuple(self.conjugate.create_prior(location, variance))
        return validate_fitted_prior(family, family.prior_type(*map(float, hyperparameters)))


def has_data(family: AnyMixableFamily, totals: Statistics) -> bool:
    """Return whether `totals` determine a raw value of the family's first parameter."""
    return family.parameters[0] in family.compute_mle(totals, family.parameters[:1])


def fit_population(family: AnyScalarFamily, units: Sequence[Statistics]) -> Population:
    """Return the population of `units`, each of which must have data."""
    if len(units) < 2:
        raise Invalid(f"fitting a prior requires at least 2 units with data, and there are {len(units)}")
    summaries = family.to_float_summaries(units)
    return _fit_summaries(_create_conjugate(family, summaries), summaries)


def _fit_summaries(conjugate: Conjugate, summaries: Reals) -> Population:
    """Return the population of the units whose data is `summaries`."""
    hyperprior = create_hyperprior(conjugate, summaries)
    return Population(conjugate, hyperprior, summaries, build_grid(conjugate, hyperprior, summaries))


def _create_conjugate(family: AnyScalarFamily, summaries: Reals) -> Conjugate:
    """Return the array operations of `family`."""
    if family.sampling_model == "student":
        precision_prior = _fit_precision_prior(summaries)
        return conjugates.StudentConjugate(family, precision_prior.shape, precision_prior.rate)
    if family.sampling_model == "normal":
        return conjugates.NormalConjugate(family, family.get_link_variance_unit(family.parse_prior("flat")))
    return _CONJUGATE_CLASSES[family.sampling_model](family)


def _fit_precision_prior(summaries: Reals) -> Any:
    """Return the gamma distribution of 1 / variance among normal units, from the deviations within them.

    For n values with the sum of squared deviations S, the likelihood of the precision is that of an
    exponential rate with (n - 1) / 2 events and the exposure S / 2. The precisions are thus a population too.
    """
    n, _, squared_deviations = summaries
    is_informative = (n > 1) & (squared_deviations > 0)
    if not is_informative.any():
        raise Invalid(
            "no unit has two different values, so the variance within units cannot be estimated; "
            "give the units more values, or use normal_known_sd"
        )
    precision_summaries = np.array([n - 1, squared_deviations])[:, is_informative] / 2
    conjugate = conjugates.ExponentialConjugate(GammaExponential())
    return _fit_summaries(conjugate, precision_summaries).compute_conjugate_prior()
