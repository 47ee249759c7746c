"""Fit the dynamic model to a series of periods, and test it against a constant parameter."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from beliefdb.stats.dynamic import constant_model, mixtures, predictions, summaries
from beliefdb.stats.dynamic.filter_runs import (
    REJECTION_LOG_BAYES_FACTOR,
    FilterRun,
    create_mixture_model,
    find_filter_start,
    run_filters,
)
from beliefdb.stats.dynamic.filters import (
    FilterBank,
    average_filters,
    create_filter_bank,
    index_fields,
    split_model,
)
from beliefdb.stats.dynamic.grid import get_grid
from beliefdb.stats.dynamic.periods import Period, PeriodSummary, count_drift_steps
from beliefdb.stats.families import require_scalar_family
from beliefdb.stats.families.model import Model
from beliefdb.stats.numerics import exact_sums
from beliefdb.stats.numerics.exact_sums import FloatArray, Statistics


class _Forecaster(NamedTuple):
    """A `FilterRun` with the weights of its filters, which have the same rows as `levels`."""

    bank: FilterBank
    first_index: int
    levels: Any
    weights: FloatArray
    forecast_weights: FloatArray

    def forecast_parameter(self, rows: Any, step_counts: Any) -> tuple[Any, FloatArray]:
        """Return the priors and the weights of the parameter that is `step_counts` steps after `rows`."""
        priors = self.bank.forecast_parameter(index_fields(self.levels, rows), step_counts)
        return priors, self.forecast_weights[rows]


class PeriodFit:
    """The dynamic model of a series of periods. It is immutable, and computes each result on first use."""

    def __init__(self, model: Model, periods: Sequence[Period]) -> None:
        """Create the fit of `periods`, in ascending order, under `model`, whose family must be scalar."""
        self._model = model
        self._family = require_scalar_family(model.family, "have a dynamic model")
        self._periods = tuple(periods)
        self._starts = [period.start for period in periods]
        self._step_counts = count_drift_steps(self._starts)
        self._summaries = self._family.to_float_summaries([period.statistics for period in periods])

    @cached_property
    @np.errstate(all="ignore")
    def log_bayes_factor(self) -> float | None:
        """Return the log Bayes factor against a constant parameter, or None if there is too little data.

        Both models start from the Jeffreys prior and are conditioned on the first period with data, so a
        conflict between the belief's own prior and steady data is not evidence of a change.
        """
        jeffreys_prior = self._family.parse_prior("jeffreys")
        if self._model.prior == jeffreys_prior and self._family.get_marginals(jeffreys_prior) is None:
            run = self._prior_run  # An improper prior is always conditioned on the first period.
        else:
            run = self._run_filters([1.0], [jeffreys_prior], conditions_on_first_period=True)
        if run is None or not self._summaries[:, run.first_index :].any():
            return None
        return float(run.compute_log_bayes_factor())

    @property
    def rejects_constant(self) -> bool:
        """Return whether the Bayes factor against a constant parameter is over 20."""
        return (self.log_bayes_factor or 0.0) > REJECTION_LOG_BAYES_FACTOR

    @cached_property
    @np.errstate(all="ignore")
    def current_model(self) -> Model:
        """Return the model whose prior is the distribution of the level after the last period."""
        forecaster = self._forecaster
        if forecaster is None or not self._periods:
            return self._create_constant_model()
        return create_mixture_model(self._family, index_fields(forecaster.levels, -1), forecaster.weights[-1])

    @cached_property
    @np.errstate(all="ignore")
    def forecast_model(self) -> Model:
        """Return the model whose prior is the distribution of the next period's own parameter."""
        if self._forecaster is None:
            return self._create_constant_model()
        return create_mixture_model(self._family, *self._forecaster.forecast_parameter(-1, 1))

    @np.errstate(all="ignore")
    def score_batch(
        self, observed_at: int, statistics: Statistics, batch: Any
    ) -> tuple[float | None, float | None]:
        """Return the log evidence and the surprise of a batch, as `evidence` defines them.

        The batch belongs to the last period that starts at or before `observed_at`, and is scored against
        the forecast from the periods before that one.
        """
        family, forecaster = self._family, self._forecaster
        index = max(0, bisect_right(self._starts, observed_at) - 1)
        if forecaster is None or index < forecaster.first_index:
            return None, None
        step_count = self._step_counts[index] if self._periods else 1
        priors, weights = forecaster.forecast_parameter(index - forecaster.first_index, step_count)

        log_evidence = family.log_evidence_constant(statistics, batch)
        if log_evidence is not None:
            kernels = family.vectorized_log_evidence_kernel(priors, family.to_float_summaries([statistics]))
            log_evidence += float(np.logaddexp.reduce((np.log(weights) + kernels)[~np.isnan(kernels)]))
            if not math.isfinite(log_evidence):
                log_evidence = None

        test_statistic = family.get_test_statistic(
            priors, family.create_empty_statistics(), statistics, batch
        )
        if test_statistic is None:
            return log_evidence, None
        predictive, observed = test_statistic
        components = mixtures.stack_distributions([predictive], len(weights))
        p_values = predictions.approximate_p_values(components, weights[None], np.array([observed], float))
        return log_evidence, float(p_values[0])

    @np.errstate(all="ignore")
    def summarize_periods(self, level: float, is_dynamic: bool) -> list[PeriodSummary]:
        """Return the summary of each period with intervals at `level`, under either model."""
        states = self.compute_states(is_dynamic)
        return summaries.summarize_periods(self._family, self._periods, states, level, not is_dynamic)

    @np.errstate(all="ignore")
    def compute_states(self, is_dynamic: bool) -> summaries.States | None:
        """Return the level and the forecast at each period under either model, or None if none is proper."""
        forecaster = self._forecaster if is_dynamic else None
        if forecaster is None:
            return constant_model.compute_states(self._model, self._family, self._periods)
        _, first_index, levels, weights, _ = forecaster
        forecasts = forecaster.forecast_parameter(slice(-1), self._step_counts[first_index:, None])
        return summaries.States(first_index, levels, weights, *forecasts)

    @cached_property
    @np.errstate(all="ignore")
    def _forecaster(self) -> _Forecaster | None:
        """Return `_prior_run` with its weights, or None if the posterior is improper."""
        run = self._prior_run
        if run is None:
            return None
        weights, _ = average_filters(run.bank.grid.weights, run.log_evidence)
        return _Forecaster(run.bank, run.first_index, run.levels, *weights)

    @cached_property
    @np.errstate(all="ignore")
    def _prior_run(self) -> FilterRun | None:
        """Return the result of `_run_filters` for the belief's prior."""
        return self._run_filters(*split_model(self._model), conditions_on_first_period=False)

    def _run_filters(
        self, weights: list[float], priors: list[Any], conditions_on_first_period: bool
    ) -> FilterRun | None:
        """Run the filters from the mixture of `priors`, or return None if the posterior stays improper."""
        family = self._family
        start = find_filter_start(family, self._periods, priors, conditions_on_first_period)
        if start is None:
            return None
        bank = create_filter_bank(family, get_grid(family), weights, start.priors)
        return run_filters(bank, start, np.atleast_2d(self._summaries), self._step_counts)

    def _create_constant_model(self) -> Model:
        """Return the model whose prior is the conjugate posterior of all periods."""
        totals = self._family.create_empty_statistics()
        for period in self._periods:
            exact_sums.add_in_place(totals, period.statistics)
        return Model(self._model.family, self._model.family.compute_posterior(self._model.prior, totals))
