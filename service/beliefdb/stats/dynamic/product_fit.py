"""Fit the dynamic model to each part of a product family, and combine the results.

The filters of a part are merged into one conjugate prior with their mean and variance, because the product of
the parts' mixtures would have thousands of components.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np
from msgspec.structs import astuple

from beliefdb.stats.analysis import evidence
from beliefdb.stats.analysis.estimates import compute_interval
from beliefdb.stats.dynamic import mixtures
from beliefdb.stats.dynamic.filter_runs import REJECTION_LOG_BAYES_FACTOR
from beliefdb.stats.dynamic.filters import split_model
from beliefdb.stats.dynamic.fit import PeriodFit
from beliefdb.stats.dynamic.periods import Period, PeriodSummary
from beliefdb.stats.dynamic.summaries import States, summarize_periods
from beliefdb.stats.families.mixture import MixtureFamily
from beliefdb.stats.families.model import Model
from beliefdb.stats.families.product_base import AnyProductFamily
from beliefdb.stats.families.scalar_base import AnyScalarFamily
from beliefdb.stats.numerics.exact_sums import FloatArray, Statistics
from beliefdb.stats.numerics.transforms import Reals


class ProductFit:
    """The dynamic model of a product family. Its methods are those of `PeriodFit`."""

    def __init__(self, model: Model, periods: Sequence[Period]) -> None:
        """Create the fit of `periods`, in ascending order, under `model`, whose family must be a product."""
        self._family = cast(AnyProductFamily, model.family.get_base_family())
        self._periods = tuple(periods)
        self._series = split_series(model, periods)
        self._fits = [PeriodFit(*series) for series in self._series]

    @cached_property
    def log_bayes_factor(self) -> float | None:
        """Return the log Bayes factor for variation in any part, or None if there is too little data."""
        log_factors = [fit.log_bayes_factor for fit in self._fits if fit.log_bayes_factor is not None]
        return float(combine_log_bayes_factors(log_factors)) if log_factors else None

    @property
    def rejects_constant(self) -> bool:
        """Return whether the Bayes factor against constant parameters is over 20."""
        return (self.log_bayes_factor or 0.0) > REJECTION_LOG_BAYES_FACTOR

    @cached_property
    def current_model(self) -> Model:
        """Return the model whose prior is the distribution of the levels after the last period."""
        return self._join_models([fit.current_model for fit in self._fits])

    @cached_property
    def forecast_model(self) -> Model:
        """Return the model whose prior is the distribution of the next period's own parameters."""
        return self._join_models([fit.forecast_model for fit in self._fits])

    def score_batch(
        self, observed_at: int, statistics: Statistics, batch: Any
    ) -> tuple[float | None, float | None]:
        """Return the log evidence and the surprise of a batch."""
        pairs = zip(self._fits, self._family.split_statistics(statistics), strict=True)
        terms, p_values = zip(*[fit.score_batch(observed_at, part, None) for fit, part in pairs], strict=True)
        return None if None in terms else math.fsum(terms), evidence.combine_p_values(p_values)

    @np.errstate(all="ignore")
    def summarize_periods(self, level: float, is_dynamic: bool) -> list[PeriodSummary]:
        """Return the summary of each period with intervals at `level`, under either model."""
        family = self._family
        part_levels, part_forecasts, part_surprises = [], [], []
        for part, fit, (_, periods) in zip(family.parts, self._fits, self._series, strict=True):
            states = fit.compute_states(is_dynamic)
            levels, forecasts = _merge_states(part, states, len(periods))
            part_levels.append(levels[1:])
            part_forecasts.append(forecasts)
            summaries = summarize_periods(part, periods, states, level, not is_dynamic)
            part_surprises.append([summary.surprise for summary in summaries])
        columns = (zip(*column, strict=True) for column in (part_levels, part_forecasts, part_surprises))
        return [
            self._summarize_period(period.statistics, levels, forecasts, surprises, level)
            for period, levels, forecasts, surprises in zip(self._periods, *columns, strict=True)
        ]

    def _summarize_period(
        self,
        statistics: Statistics,
        levels: Sequence[Any],
        forecasts: Sequence[Any],
        surprises: Sequence[float | None],
        level: float,
    ) -> PeriodSummary:
        """Return the summary of a period from each part's priors, which are None while they are improper."""
        family = self._family
        parameter = family.parameters[0]
        mle = family.compute_mle(statistics, [parameter]).get(parameter)
        marginals = None if None in levels else family.get_marginals(family.join_priors(levels))
        count = float(family.count_observations(statistics))
        predictive = None if None in forecasts else family.predict_mle(family.join_priors(forecasts), count)
        return PeriodSummary(
            mle=mle.value if mle else None,
            mean=marginals[0].mean() if marginals else None,
            interval=compute_interval(marginals[0], level) if marginals else None,
            predictive_interval=compute_interval(predictive, level) if predictive else None,
            surprise=evidence.combine_p_values(surprises),
        )

    @np.errstate(all="ignore")
    def _join_models(self, models: list[Model]) -> Model:
        """Return the model of the product family whose parts have the merged priors of `models`."""
        priors = []
        for part, model in zip(self._family.parts, models, strict=True):
            weights, components = split_model(model)
            stacked = part.prior_type(*(array[None] for array in astuple(part.stack_priors(components))))
            priors += _merge_priors(part, stacked, np.array([weights]))
        return Model(self._family, self._family.join_priors(priors))


def split_series(model: Model, periods: Sequence[Period]) -> list[tuple[Model, list[Period]]]:
    """Return the model and the periods of each part. A mixture gives each part its marginal mixture."""
    family = cast(AnyProductFamily, model.family.get_base_family())
    weights, components = split_model(model)
    series = []
    for index, part in enumerate(family.parts):
        priors = [family.split_prior(component)[index] for component in components]
        mixture_family = MixtureFamily(part)
        part_model = (
            Model(part, priors[0])
            if len(priors) == 1
            else Model(mixture_family, mixture_family.join_components(weights, priors))
        )
        part_periods = [
            Period(start, family.split_statistics(statistics)[index]) for start, statistics in periods
        ]
        series.append((part_model, part_periods))
    return series


def combine_log_bayes_factors(log_factors: Sequence[Reals]) -> Reals:
    """Return the log Bayes factor for an effect in any part, with equal weight on each set of parts."""
    log_sum = log_factors[0]
    for log_factor in log_factors[1:]:
        log_sum = np.logaddexp(np.logaddexp(log_sum, log_factor), log_sum + log_factor)
    return log_sum - math.log(2 ** len(log_factors) - 1)


def _merge_states(
    family: AnyScalarFamily, states: States | None, period_count: int
) -> tuple[list[Any], list[Any]]:
    """Return one prior for each level and for each forecast, or None where it is improper."""
    if states is None:
        return [None] * (period_count + 1), [None] * period_count
    padding = [None] * states.first_index
    return (
        padding + _merge_priors(family, states.levels, states.level_weights),
        padding + _merge_priors(family, states.forecasts, states.forecast_weights),
    )


def _merge_priors(family: AnyScalarFamily, priors: Any, weights: FloatArray) -> list[Any]:
    """Return a prior with the mean and the variance of the mixture in each row of `priors` and `weights`."""
    if weights.shape[1] > 1:
        weights = mixtures.drop_negligible_weights(weights, mixtures.MAX_DROPPED_FILTER_WEIGHT)

        def average(values: Reals) -> Reals:
            return np.where(weights > 0, weights * values, 0.0).sum(axis=1, keepdims=True)

        typical_prior = family.prior_type(*map(average, astuple(priors)))
        means, variances = family.to_link_moments(priors)
        mean = family.transform.forward(average(family.transform.inverse(means)))
        variance = average(variances * family.get_link_variance_unit(priors) + (means - mean) ** 2)
        priors = family.from_link_moments(
            typical_prior, mean, variance / family.get_link_variance_unit(typical_prior)
        )
    return [family.prior_type(*row) for row in np.hstack(astuple(priors)).tolist()]
