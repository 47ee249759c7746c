"""Compare the vectorized computations of the dynamic model with the exact scalar ones."""

from itertools import accumulate

import numpy as np
import pytest
from msgspec.structs import astuple

from beliefdb.stats.analysis import evidence
from beliefdb.stats.analysis.posterior import Posterior
from beliefdb.stats.dynamic import PeriodFit
from beliefdb.stats.dynamic.filters import create_filter_bank, index_fields
from beliefdb.stats.dynamic.grid import get_grid
from beliefdb.stats.families import FAMILIES
from beliefdb.stats.numerics import exact_sums
from benchmarks.calibration import simulate_series

CASES = [
    *[("beta_binomial", size) for size in (1, 20, 200, 20_000, 10**9)],
    *[("gamma_poisson", size) for size in (1, 30, 10**6)],
    *[(name, size) for name in ("gamma_exponential", "normal") for size in (1, 30)],
    ("normal_known_sd", 3),
    ("lognormal", 3),
]


def simulate_case(family_name, size, dispersion, period_count=8):
    """Return a series under the family's example prior."""
    rng = np.random.default_rng(1)
    series = simulate_series(rng, family_name, size, rng.normal(0, dispersion, period_count))
    return series._replace(model=series.model.with_prior(FAMILIES[family_name].example["prior"]))


def accumulate_totals(model, periods):
    """Return the totals before each period, and after the last."""
    statistics = [period.statistics for period in periods]
    return list(
        accumulate(statistics, exact_sums.add_statistics, initial=model.family.create_empty_statistics())
    )


def compute_predictive_interval(model, totals, statistics, batch, tail_probability=0.025):
    """Return the exact interval for the maximum-likelihood estimate of a batch."""
    [(predictive, _)] = model.family.get_test_statistics(model.prior, totals, statistics, batch)
    bounds = np.array([predictive.quantile(tail_probability, upper) for upper in (False, True)], float)
    if model.family.name == "gamma_exponential":
        return statistics["events"] / bounds[::-1]
    return bounds / float(statistics.get("trials", statistics.get("exposure", 1)))


@pytest.mark.parametrize(("family_name", "size"), CASES)
def test_constant_filter_is_the_conjugate_posterior(family_name, size):
    model, periods, _ = simulate_case(family_name, size, 0.3)
    family = model.family
    bank = create_filter_bank(family, get_grid(family), [1.0], [model.prior])
    summaries = family.to_float_summaries([period.statistics for period in periods])
    levels = bank.filter_levels(summaries, np.ones(len(periods)))
    expected = family.compute_posterior(model.prior, accumulate_totals(model, periods)[-1])
    assert astuple(index_fields(levels, (-1, 0))) == pytest.approx(astuple(expected), rel=1e-12)

    relative, exact = (
        bank.compute_log_evidence(levels, summaries, np.ones(len(periods)), flag) for flag in (True, False)
    )
    assert relative - relative[:, :1] == pytest.approx(exact - exact[:, :1], rel=1e-9, abs=1e-4)


@pytest.mark.parametrize("is_mixture", [False, True])
@pytest.mark.parametrize(("family_name", "size"), CASES)
def test_constant_summaries_are_exact(family_name, size, is_mixture):
    model, periods, batches = simulate_case(family_name, size, size**-0.5, period_count=4)
    if is_mixture:
        prior = FAMILIES[family_name].example["prior"]
        other_prior = {name: 3 * value for name, value in prior.items()}
        model = model.with_prior({"mixture": [prior | {"weight": 0.7}, other_prior | {"weight": 0.3}]})
    prefixes = accumulate_totals(model, periods)
    for index, summary in enumerate(PeriodFit(model, periods).summarize_periods(0.95, is_dynamic=False)):
        arguments = model, prefixes[index], periods[index].statistics, batches[index]
        _, marginal = Posterior(model, prefixes[index + 1]).get_marginal()
        assert summary.mean == pytest.approx(marginal.mean(), rel=1e-12)
        assert summary.interval == pytest.approx(
            (marginal.quantile(0.025), marginal.quantile(0.975)), rel=1e-7
        )
        assert summary.predictive_interval == pytest.approx(compute_predictive_interval(*arguments), rel=1e-7)
        assert summary.surprise == pytest.approx(evidence.compute_surprise(*arguments), rel=1e-5, abs=1e-300)


@pytest.mark.parametrize(("family_name", "size"), CASES)
def test_dynamic_summaries_match_the_exact_mixtures(family_name, size):
    model, periods, batches = simulate_case(family_name, size, 0.4, period_count=20)
    model = model.with_prior("jeffreys")
    fit = PeriodFit(model, periods)
    summary = fit.summarize_periods(0.95, is_dynamic=True)[-1]
    empty_totals = model.family.create_empty_statistics()

    _, marginal = Posterior(fit.current_model, empty_totals).get_marginal()
    low, high = summary.interval
    assert [marginal.cdf(low), marginal.ccdf(high)] == pytest.approx([0.025, 0.025], abs=0.001)

    start, statistics = periods[-1]
    arguments = PeriodFit(model, periods[:-1]).forecast_model, empty_totals, statistics, batches[-1]
    inner, outer = (compute_predictive_interval(*arguments, tail) for tail in (0.027, 0.023))
    low, high = summary.predictive_interval
    assert outer[0] <= low <= inner[0]
    assert inner[1] <= high <= outer[1]
    log_evidence, surprise = fit.score_batch(start + 1, statistics, batches[-1])
    assert surprise == pytest.approx(summary.surprise)
    assert surprise == pytest.approx(evidence.compute_surprise(*arguments), abs=0.005)
    assert log_evidence == pytest.approx(evidence.log_evidence(*arguments), abs=0.02)


def test_counts_near_all_trials_mirror_counts_near_zero():
    model, periods, _ = simulate_case("beta_binomial", 20, 0.5, period_count=30)
    model = model.with_prior("jeffreys")
    mirrored_periods = [
        period._replace(statistics={"successes": 20 - period.statistics["successes"], "trials": 20})
        for period in periods
    ]
    original, mirrored = (
        PeriodFit(model, series).summarize_periods(0.95, is_dynamic=True)[-1]
        for series in (periods, mirrored_periods)
    )
    assert mirrored.surprise == pytest.approx(original.surprise)
    assert 1 - np.array(mirrored.predictive_interval[::-1]) == pytest.approx(original.predictive_interval)
