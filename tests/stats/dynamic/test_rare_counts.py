"""Test the dynamic model on runs of zeros, on spikes after them, and on overdispersed rare counts."""

from statistics import fmean

import numpy as np
import pytest

from beliefdb.stats.dynamic import Period, PeriodFit
from benchmarks.calibration import MICROSECONDS_PER_DAY, create_series, is_covered

TRIALS = 1000


def create_count_series(family_name, counts):
    """Return the model and the periods of `counts` out of `TRIALS` trials, or in an exposure of `TRIALS`."""
    count_key, size_key = (
        ("successes", "trials") if family_name == "beta_binomial" else ("events", "exposure")
    )
    return create_series(family_name, [{count_key: int(count), size_key: TRIALS} for count in counts])[:2]


def forecast_counts(family_name, counts):
    """Return the mean of the level after `counts` and the next prediction interval, both as counts."""
    model, periods = create_count_series(family_name, [*counts, 0])
    assert PeriodFit(model, periods[:-1]).rejects_constant
    *_, last_summary, next_summary = PeriodFit(model, periods).summarize_periods(0.95, is_dynamic=True)
    return TRIALS * last_summary.mean, TRIALS * np.array(next_summary.predictive_interval)


@pytest.mark.parametrize("family_name", ["beta_binomial", "gamma_poisson"])
@pytest.mark.parametrize("count", [100, 500, 1000])
def test_level_follows_a_spike_after_zeros(family_name, count):
    mean, (_, high) = forecast_counts(family_name, [0] * 60 + [count])
    assert mean > count / 2
    assert high > 0.99 * count
    mean, _ = forecast_counts(family_name, [0] * 60 + [count] * 2)
    assert mean == pytest.approx(count, rel=0.05)


def test_level_follows_an_outage():
    mean, (low, _) = forecast_counts("beta_binomial", [TRIALS] * 60 + [0])
    assert mean < TRIALS / 2
    assert low < 10


def test_recovery_after_zeros_widens_the_prediction():
    counts = [*np.random.default_rng(0).poisson(50, 40), *[0] * 20]
    _, (_, high) = forecast_counts("gamma_poisson", [*counts, 50])
    assert high > 100


def test_prediction_covers_a_recovery_before_the_level_follows_it():
    counts = [*np.random.default_rng(0).poisson(50, 40), *[0] * 20]
    _, (low, high) = forecast_counts("gamma_poisson", [*counts, 50, 50, 50])
    assert low < 50 < high


def test_zeros_do_not_collapse_the_level():
    model, periods = create_count_series("gamma_poisson", [0] * 40 + [30] + [0] * 40)
    median_summary = PeriodFit(model, periods).summarize_periods(0.01, is_dynamic=True)[-1]
    assert 1e-3 < TRIALS * median_summary.interval[0] < 0.5


def test_empty_periods_do_not_compound_the_minimum_shape():
    model, periods = create_count_series("gamma_poisson", [0] * 20 + [100])
    empty_statistics = model.family.create_empty_statistics()
    periods += [Period(day * MICROSECONDS_PER_DAY, empty_statistics) for day in range(21, 1000)]
    low, high = PeriodFit(model, periods).summarize_periods(0.95, is_dynamic=True)[-1].interval
    assert 0 < low < high < 1e4


@pytest.mark.parametrize("family_name", ["beta_binomial", "gamma_poisson"])
@pytest.mark.parametrize("shape", [0.1, 0.3, 1])
def test_overdispersed_rare_counts_are_calibrated(family_name, shape):
    rng = np.random.default_rng(0)
    if family_name == "beta_binomial":
        counts = rng.binomial(TRIALS, rng.beta(shape, shape * (TRIALS - 3) / 3, 300))
    else:
        counts = rng.negative_binomial(shape, shape / (shape + 3), 300)
    summaries = PeriodFit(*create_count_series(family_name, counts)).summarize_periods(0.95, True)[6:]
    assert fmean(map(is_covered, summaries)) >= 0.92
    assert fmean(summary.surprise < 0.01 for summary in summaries) <= 0.03
    assert TRIALS * summaries[-1].mean == pytest.approx(3, rel=0.35)


@pytest.mark.parametrize("family_name", ["beta_binomial", "gamma_poisson"])
@pytest.mark.parametrize("mean", [0, 0.2])
def test_steady_rare_counts_rarely_reject_the_constant_model(family_name, mean):
    rows = np.random.default_rng(0).poisson(mean, (20, 60))
    assert sum(PeriodFit(*create_count_series(family_name, row)).rejects_constant for row in rows) <= 1
