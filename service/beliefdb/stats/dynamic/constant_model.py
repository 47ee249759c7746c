"""Compute the exact conjugate posterior after each period, in the form of the dynamic model's states."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from msgspec.structs import astuple

from beliefdb.stats.dynamic.filters import index_fields
from beliefdb.stats.dynamic.periods import Period
from beliefdb.stats.dynamic.summaries import States
from beliefdb.stats.families.mixture import MixtureFamily
from beliefdb.stats.families.model import Model
from beliefdb.stats.families.scalar_base import AnyScalarFamily
from beliefdb.stats.numerics import exact_sums


def compute_states(model: Model, family: AnyScalarFamily, periods: Sequence[Period]) -> States | None:
    """Return the posteriors of `model`, whose base family is `family`, or None if none is proper."""
    statistics = [period.statistics for period in periods]
    prefixes = list(
        accumulate(statistics, exact_sums.add_statistics, initial=family.create_empty_statistics())
    )
    if isinstance(model.family, MixtureFamily):
        _, priors = model.family.split_prior(model.prior)
        weights = np.exp(model.family.compute_log_weights(model.prior, prefixes)).T
    else:
        priors, weights = [model.prior], np.ones((len(prefixes), 1))
    posteriors = [[family.compute_posterior(prior, totals) for prior in priors] for totals in prefixes]
    proper_indexes = (index for index, row in enumerate(posteriors) if family.get_marginals(row[0]))
    first_index = next(proper_indexes, None)
    if first_index is None:
        return None
    hyperparameters = np.array([list(map(astuple, row)) for row in posteriors[first_index:]], float)
    levels = family.prior_type(*np.moveaxis(hyperparameters, -1, 0))
    weights = weights[first_index:]
    return States(first_index, levels, weights, index_fields(levels, slice(-1)), weights[:-1])
