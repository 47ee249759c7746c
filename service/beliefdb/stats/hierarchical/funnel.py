"""Compute the contents of a funnel plot (Spiegelhalter, 2005): units' raw values against their sizes."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from beliefdb.stats.analysis.estimates import compute_interval
from beliefdb.stats.families.mixable_base import AnyMixableFamily
from beliefdb.stats.families.product_base import AnyProductFamily
from beliefdb.stats.hierarchical.outliers import compute_control_limits
from beliefdb.stats.hierarchical.population import Population
from beliefdb.stats.numerics.exact_sums import Statistics
from beliefdb.stats.numerics.transforms import LOGIT, Reals

_LIMIT_LEVELS = (0.95, 0.998)
_LIMIT_POINT_COUNT = 60


class FunnelUnit(NamedTuple):
    """One point of a funnel plot. `unusual` is None if the unit was not assessed."""

    name: str
    size: float
    raw: float
    unusual: bool | None


class Funnel(NamedTuple):
    """The units, and by level the lower and upper limits of a raw value at each of `limit_sizes`."""

    parameter: str
    are_proportions: bool
    size_name: str
    units: list[FunnelUnit]
    center: float
    limit_sizes: Reals
    limits: dict[float, tuple[Reals, Reals]]


def build_funnel(
    reference: Population, totals_by_name: Mapping[str, Statistics], flags: Sequence[bool | None]
) -> Funnel:
    """Return the funnel of the population `reference`, with a unit for each of the totals and `flags`."""
    conjugate = reference.conjugate
    family = conjugate.family
    parameter = family.parameters[0]
    sizes = conjugate.get_sizes(family.to_float_summaries(list(totals_by_name.values())))
    limit_sizes = _create_limit_sizes(sizes)
    weights, locations, variances = reference.predict_new_unit()
    return Funnel(
        parameter=parameter,
        are_proportions=family.transform is LOGIT,
        size_name=conjugate.size_name,
        units=_create_units(family, totals_by_name, sizes, flags),
        center=float(family.transform.inverse(np.average(locations, weights=weights / variances))),
        limit_sizes=limit_sizes,
        limits={level: compute_control_limits(reference, limit_sizes, level) for level in _LIMIT_LEVELS},
    )


def build_product_funnel(
    family: AnyProductFamily,
    prior: Any,
    totals_by_name: Mapping[str, Statistics],
    flags: Sequence[bool | None],
) -> Funnel:
    """Return `build_funnel` for a product family, whose new units have the distribution `prior`."""
    sizes = np.array([family.count_observations(totals) for totals in totals_by_name.values()], float)
    # Limits start at the smallest size that has a prediction, and may extend beyond the largest unit.
    limit_sizes = _create_limit_sizes(sizes)
    while family.predict_mle(prior, limit_sizes[-2]) is None:
        limit_sizes *= 2
    predictives = {
        size: predictive for size in limit_sizes.tolist() if (predictive := family.predict_mle(prior, size))
    }
    limits = {}
    for level in _LIMIT_LEVELS:
        lows, highs = np.transpose(
            [compute_interval(predictive, level) for predictive in predictives.values()]
        )
        limits[level] = lows, highs
    first_marginal, *_ = family.get_marginals(prior) or ()
    return Funnel(
        parameter=family.parameters[0],
        are_proportions=False,
        size_name="values",
        units=_create_units(family, totals_by_name, sizes, flags),
        center=first_marginal.quantile(0.5),
        limit_sizes=np.array(list(predictives)),
        limits=limits,
    )


def _create_units(
    family: AnyMixableFamily,
    totals_by_name: Mapping[str, Statistics],
    sizes: Reals,
    flags: Sequence[bool | None],
) -> list[FunnelUnit]:
    """Return the point of each unit."""
    parameter = family.parameters[0]
    return [
        FunnelUnit(name, size, family.compute_mle(totals, [parameter])[parameter].value, flag)
        for (name, totals), size, flag in zip(totals_by_name.items(), sizes.tolist(), flags, strict=True)
    ]


def _create_limit_sizes(sizes: Reals) -> Reals:
    """Return the ascending sizes at which the limits are computed, which cover `sizes`."""
    # A unit whose durations are all censored has the size 0.
    positive_sizes = sizes[sizes > 0] if sizes.any() else np.ones(1)
    max_size = 1.1 * positive_sizes.max()
    return np.geomspace(min(positive_sizes.min() / 2, max_size / 50), max_size, _LIMIT_POINT_COUNT)
