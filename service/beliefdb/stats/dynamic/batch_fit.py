"""Fit the dynamic model to many series at once, with the results of `PeriodFit` in a fraction of its time.

The arrays of one series are so small that numpy's call overhead dominates. Series whose filters take the same
steps are therefore stacked on an axis before that of the filters.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import batched, compress
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import astuple

from beliefdb.stats.dynamic.dispatch import create_fit
from beliefdb.stats.dynamic.filter_runs import (
    REJECTION_LOG_BAYES_FACTOR,
    FilterRun,
    FilterStart,
    create_mixture_model,
    find_filter_start,
    run_filters,
)
from beliefdb.stats.dynamic.filters import (
    SWITCH_PROBABILITY,
    average_filters,
    create_filter_bank,
    index_fields,
    split_model,
)
from beliefdb.stats.dynamic.grid import Grid, get_grid
from beliefdb.stats.dynamic.periods import Period, count_drift_steps
from beliefdb.stats.families import require_separable_family
from beliefdb.stats.families.model import Model
from beliefdb.stats.families.product_base import ProductFamily
from beliefdb.stats.families.scalar_base import AnyScalarFamily
from beliefdb.stats.numerics.exact_sums import FloatArray

# The arrays for one period of this many series fit in the CPU cache.
_MAX_STACKED_SERIES = 64
# This bounds the memory of a run. It counts a period once for each component of the prior.
_MAX_STACKED_PERIODS = 4096
# The (dispersion, drift) pairs of the few filters that screen for clear variation, after the constant model.
_SCREENING_SDS = ((0, 0), (0.04, 0.02), (0.16, 0.04), (0.64, 0.16))

# Beliefs that are checked together usually have the same periods. Callers must not mutate a result.
_count_shared_drift_steps = lru_cache(maxsize=64)(count_drift_steps)


class Series(NamedTuple):
    """A model with a separable family, and its periods as exact statistics and as the filters' inputs."""

    model: Model
    # The model's family, without any mixture. A product of scalar families is fitted one series at a time.
    family: Any
    periods: Sequence[Period]
    summaries: FloatArray
    step_counts: FloatArray

    @classmethod
    def from_periods(cls, model: Model, periods: Sequence[Period]) -> Series:
        """Create the series of `periods`, which are in ascending order."""
        family = require_separable_family(model.family, "have a dynamic model")
        summaries = np.atleast_2d(family.to_float_summaries([period.statistics for period in periods]))
        step_counts = _count_shared_drift_steps(tuple(period.start for period in periods))
        return cls(model, family, periods, summaries, step_counts)


@np.errstate(all="ignore")
def find_varying_series(series: dict[int, Series]) -> set[int]:
    """Return the keys of the items of `series` for which `PeriodFit.rejects_constant` is true."""
    varying_indexes = {
        index
        for index, item in series.items()
        if isinstance(item.family, ProductFamily) and create_fit(item.model, item.periods).rejects_constant
    }
    # A filter keeps all but `SWITCH_PROBABILITY` of its weight in each period, so each gives a lower bound
    # on the Bayes factor. Where that settles the test, the other hundred filters need not run.
    for indexes, run in _iter_stacked_runs(series, _get_screening_grid, is_from_jeffreys=True):
        log_ratios = run.log_evidence[..., 1:] - run.log_evidence[..., :1] + math.log1p(-SWITCH_PROBABILITY)
        lower_bounds = (np.log(2 * run.bank.grid.weights[1:]) + log_ratios.sum(axis=0)).max(axis=-1)
        varying_indexes.update(compress(indexes, lower_bounds > REJECTION_LOG_BAYES_FACTOR))
    undecided = {index: item for index, item in series.items() if index not in varying_indexes}
    for indexes, run in _iter_stacked_runs(undecided, get_grid, is_from_jeffreys=True):
        varying_indexes.update(compress(indexes, run.compute_log_bayes_factor() > REJECTION_LOG_BAYES_FACTOR))
    return varying_indexes


@np.errstate(all="ignore")
def compute_current_models(series: dict[int, Series]) -> dict[int, Model]:
    """Return `PeriodFit.current_model` for each item of `series`."""
    models = {}
    for indexes, run in _iter_stacked_runs(series, get_grid, is_from_jeffreys=False):
        (weights, _), _ = average_filters(run.bank.grid.weights, run.log_evidence)
        for row, index in enumerate(indexes):
            levels = index_fields(run.levels, (-1, row))
            models[index] = create_mixture_model(run.bank.family, levels, weights[-1, row])
    return {
        index: models.get(index) or create_fit(item.model, item.periods).current_model
        for index, item in series.items()
    }


def _get_screening_grid(family: AnyScalarFamily) -> Grid:
    """Return the filters of `_SCREENING_SDS`, with the weights that they have in the grid of `family`."""
    grid = get_grid(family)
    pairs = np.column_stack([grid.dispersion_variances, grid.drift_variances])
    is_selected = (pairs[:, None] == np.square(_SCREENING_SDS)).all(axis=-1).any(axis=-1)
    return Grid(*(array[is_selected] for array in grid))


def _iter_stacked_runs(
    series: dict[int, Series], select_grid: Callable[[AnyScalarFamily], Grid], is_from_jeffreys: bool
) -> Iterator[tuple[tuple[int, ...], FilterRun]]:
    """Yield runs from the Jeffreys prior or from the models' own, each with the keys of its `series`.

    A series of a product family, with no periods, or whose posterior stays improper, is in no run.
    """
    starts: dict[int, FilterStart] = {}
    indexes_by_shape = defaultdict(list)
    for index, (model, family, periods, summaries, _) in series.items():
        if isinstance(family, ProductFamily):
            continue
        weights, priors = (
            ([1.0], [family.parse_prior("jeffreys")]) if is_from_jeffreys else split_model(model)
        )
        if periods and (start := find_filter_start(family, periods, priors, is_from_jeffreys)):
            starts[index] = start
            steps = start.pooled_count, start.first_index, summaries.any(axis=0).tobytes()
            indexes_by_shape[tuple(weights), len(periods), family.name, model.known_json, steps].append(index)

    for (shared_weights, period_count, *_), shape_indexes in indexes_by_shape.items():
        grid = select_grid(series[shape_indexes[0]].family)
        stack_size = min(
            _MAX_STACKED_SERIES, math.ceil(_MAX_STACKED_PERIODS / period_count / len(shared_weights))
        )
        for indexes in batched(shape_indexes, stack_size, strict=False):
            stack = [series[index] for index in indexes]
            yield indexes, _run_stack(stack, grid, shared_weights, [starts[index] for index in indexes])


def _run_stack(
    stack: list[Series], grid: Grid, weights: Sequence[float], starts: list[FilterStart]
) -> FilterRun:
    """Run the filters of `stack`, whose `starts` differ only in the hyperparameters of their priors."""
    family = stack[0].family
    # The axes are the hyperparameter, the series and the component of the prior.
    hyperparameters = np.array([list(map(astuple, start.priors)) for start in starts], float).transpose(
        2, 0, 1
    )
    bank = create_filter_bank(family, grid, weights, starts[0].priors)._replace(
        initial_level=family.prior_type(*hyperparameters.repeat(len(grid.weights), axis=-1))
    )
    summaries = np.stack([series.summaries for series in stack], axis=-1)
    step_counts = np.stack([series.step_counts for series in stack], axis=-1)
    return run_filters(bank, starts[0], summaries, step_counts)
