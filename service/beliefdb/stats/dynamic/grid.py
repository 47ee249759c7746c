"""Define the prior of the dynamic model: a grid of dispersions and drifts, which is independent of the data.

Both are standard deviations on the link scale. For the normal families, their unit is the sd of a value.
"""

from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from beliefdb.stats.families.scalar_base import AnyScalarFamily
from beliefdb.stats.numerics.exact_sums import FloatArray
from beliefdb.stats.numerics.transforms import IDENTITY

_CORE_SDS = (0.0, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64, 1.28)
# Beyond the core, the larger sd is halved or doubled repeatedly, and the prior weight is halved each time.
# Large counts need the small sds. The large ones are for a mean that varies far more than single values do.
_HALVING_COUNT = 10
_DOUBLING_COUNT = 1
_IDENTITY_LINK_DOUBLING_COUNT = 12
# The (dispersion, drift) pairs beyond the core, relative to the larger of the two.
_EXTENSION_RATIOS = ((1, 0), (1, 0.25), (1, 1), (0, 1))


class Grid(NamedTuple):
    """The variances and the prior probability of each filter. Filter 0 is the constant model."""

    dispersion_variances: FloatArray
    drift_variances: FloatArray
    weights: FloatArray

    def remove_drift(self) -> Grid:
        """Return the filters without drift, with the weights that they have given that there is none."""
        has_no_drift = self.drift_variances == 0
        dispersion_variances, drift_variances, weights = (array[has_no_drift] for array in self)
        return Grid(dispersion_variances, drift_variances, _normalize_weights(weights))


def get_grid(family: AnyScalarFamily) -> Grid:
    """Return the grid for the link function of `family`."""
    return _create_grid(_IDENTITY_LINK_DOUBLING_COUNT if family.transform is IDENTITY else _DOUBLING_COUNT)


@cache
def _create_grid(doubling_count: int) -> Grid:
    """Return the grid whose largest sd is that of the core times 2^`doubling_count`."""
    rows = [(dispersion, drift, 1.0) for dispersion, drift in product(_CORE_SDS, repeat=2)]
    extensions = [(_CORE_SDS[1] / 2**k, 2.0**-k) for k in range(1, _HALVING_COUNT + 1)]
    extensions += [(_CORE_SDS[-1] * 2**k, 2.0**-k) for k in range(1, doubling_count + 1)]
    for (sd, weight), (dispersion_ratio, drift_ratio) in product(extensions, _EXTENSION_RATIOS):
        rows.append((sd * dispersion_ratio, sd * drift_ratio, weight))
    dispersions, drifts, weights = np.array(rows).T
    return Grid(dispersions**2, drifts**2, _normalize_weights(weights))


def _normalize_weights(weights: FloatArray) -> FloatArray:
    """Return probabilities: 1/2 for the constant model, and the rest in proportion to `weights`."""
    return np.concatenate([[0.5], weights[1:] / weights[1:].sum() / 2])
