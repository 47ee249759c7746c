"""Test the dynamic model's calibration, and its behavior under unusual priors, times and counts."""

import math
from statistics import fmean, median

import numpy as np
import pytest

from beliefdb.stats.analysis.posterior import Posterior
from beliefdb.stats.dynamic import Period, PeriodFit, supports_dynamic_model
from beliefdb.stats.dynamic.periods import count_drift_steps
from beliefdb.stats.families import FAMILIES
from beliefdb.stats.families.model import define_model
from benchmarks import calibration
from benchmarks.calibration import MICROSECONDS_PER_DAY, create_series, simulate_counts, simulate_series

SCALAR_FAMILIES = [
    "beta_binomial",
    "gamma_poisson",
    "gamma_exponential",
    "normal_known_sd",
    "normal",
    "lognormal",
    "negative_binomial",
    "weibull_known_shape",
    "pareto",
    "normal_known_mean",
]


def get_marginal(model):
    """Return the distribution of the first parameter under the prior of `model`."""
    return Posterior(model, model.family.create_empty_statistics()).get_marginal()[1]


def test_only_scalar_families_and_their_products_are_supported():
    models = [
        define_model(name, family.example.get("known"), family.example["prior"])
        for name, family in FAMILIES.items()
    ]
    assert {model.family.name for model in models if supports_dynamic_model(model)} == {
        *SCALAR_FAMILIES,
        "delta_lognormal",
    }


def test_forecasts_of_semmelweis_data_are_calibrated():
    _, scores = calibration.score_forecasts(calibration.load_semmelweis())
    assert 0.92 <= fmean(score.is_covered for score in scores) <= 0.98
    assert fmean(score.log_score for score in scores) > -4.0


def test_current_level_of_semmelweis_data_is_below_the_average():
    model, periods, _ = calibration.load_semmelweis()
    fit = PeriodFit(model, periods)
    assert fit.rejects_constant
    assert get_marginal(fit.current_model).ccdf(0.05) < 0.5
    assert get_marginal(fit.forecast_model).sd() > get_marginal(fit.current_model).sd()


def test_intervals_cover_nhs_data():
    summaries = [
        summary
        for model, periods, _ in calibration.load_nhs_trusts()
        for summary in PeriodFit(model, periods).summarize_periods(0.95, is_dynamic=True)[6:]
    ]
    assert 0.92 <= fmean(map(calibration.is_covered, summaries)) <= 0.98


@pytest.mark.parametrize("family_name", SCALAR_FAMILIES)
def test_steady_data_rarely_rejects_the_constant_model(family_name):
    rng = np.random.default_rng(0)
    series_list = [simulate_series(rng, family_name, 30, np.zeros(30)) for _ in range(20)]
    assert sum(PeriodFit(model, periods).rejects_constant for model, periods, _ in series_list) <= 1


@pytest.mark.parametrize("family_name", SCALAR_FAMILIES)
def test_drifting_overdispersed_data_is_covered(family_name):
    rng = np.random.default_rng(0)
    offsets = rng.normal(0, 0.05, 400).cumsum() + rng.normal(0, 0.3, 400)
    model, periods, _ = simulate_series(rng, family_name, 100, offsets)
    fit = PeriodFit(model, periods)
    summaries = fit.summarize_periods(0.95, is_dynamic=True)[6:]
    assert fit.rejects_constant
    assert 0.92 <= fmean(map(calibration.is_covered, summaries)) <= 0.98
    assert fmean(summary.surprise < 0.01 for summary in summaries) <= 0.03


@pytest.mark.parametrize(
    ("family_name", "size", "dispersion"),
    [
        ("beta_binomial", 10**9, 1e-3),
        ("beta_binomial", 10**15, 0.1),
        ("normal", 10, 200),
        ("normal_known_sd", 1, 500),
    ],
)
def test_dispersion_of_any_magnitude_is_covered(family_name, size, dispersion):
    rng = np.random.default_rng(0)
    model, periods, _ = simulate_series(rng, family_name, size, rng.normal(0, dispersion, 300))
    summaries = PeriodFit(model, periods).summarize_periods(0.95, is_dynamic=True)[6:]
    assert 0.88 <= fmean(map(calibration.is_covered, summaries)) <= 0.995


def test_level_follows_a_step():
    rng = np.random.default_rng(0)
    assert median(calibration.count_periods_to_detection(rng, 30) for _ in range(11)) <= 6


def test_intervals_recover_after_an_extreme_outlier():
    counts = np.random.default_rng(0).poisson(100, 120)
    counts[20] = 100_000
    model, periods, _ = create_series("gamma_poisson", [{"values": [count]} for count in counts.tolist()])
    summaries = PeriodFit(model, periods).summarize_periods(0.95, is_dynamic=True)
    assert summaries[20].surprise < 1e-4
    assert summaries[-1].predictive_interval == pytest.approx((80, 120), abs=10)


@pytest.mark.parametrize(
    "prior",
    [
        {"alpha": 1000, "beta": 9000},
        {"mixture": [{"alpha": 10, "beta": 900, "weight": 0.5}, {"alpha": 900, "beta": 10, "weight": 0.5}]},
    ],
)
def test_conflicting_prior_does_not_reject_the_constant_model(prior):
    model, periods, _ = simulate_counts(np.random.default_rng(0), [0.3] * 40, 200)
    fit = PeriodFit(model.with_prior(prior), periods)
    assert not fit.rejects_constant
    assert get_marginal(fit.current_model).mean() == pytest.approx(0.3, abs=0.03)


@pytest.mark.parametrize("values_per_period", [1, 5])
@pytest.mark.parametrize(("scale", "offset"), [(1e-60, 0), (1e60, 0), (1.8, 1e6)])
def test_results_do_not_depend_on_the_unit(values_per_period, scale, offset):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(40, 1)).cumsum(axis=0) + rng.normal(size=(40, values_per_period))
    original, converted = (
        PeriodFit(*create_series("normal", [{"values": row} for row in rows.tolist()])[:2])
        for rows in (values, scale * values + offset)
    )
    assert converted.log_bayes_factor == pytest.approx(original.log_bayes_factor)
    expected, actual = (fit.summarize_periods(0.9, is_dynamic=True)[-1] for fit in (original, converted))
    assert actual.surprise == pytest.approx(expected.surprise)
    assert (np.array(actual.predictive_interval) - offset) / scale == pytest.approx(
        expected.predictive_interval
    )


def test_prediction_uses_only_earlier_periods():
    model, periods, _ = calibration.load_semmelweis()
    all_summaries = PeriodFit(model, periods).summarize_periods(0.95, is_dynamic=True)
    first_summaries = PeriodFit(model, periods[:40]).summarize_periods(0.95, is_dynamic=True)
    assert first_summaries == all_summaries[:40]


def test_gap_equals_empty_periods():
    rng = np.random.default_rng(0)
    model, periods, _ = simulate_series(rng, "gamma_poisson", 5000, rng.normal(0, 0.08, 61).cumsum())
    empty_periods = [Period(start, model.family.create_empty_statistics()) for start, _ in periods[40:60]]
    with_gap, with_empty_periods, without_gap = (
        PeriodFit(model, [*periods[:40], *rest])
        .summarize_periods(0.95, is_dynamic=True)[-1]
        .predictive_interval
        for rest in (periods[60:], [*empty_periods, periods[60]], periods[40:41])
    )
    assert with_gap == pytest.approx(with_empty_periods, rel=0.05)
    assert np.ptp(with_gap) > 3 * np.ptp(without_gap)


def test_calendar_months_are_equal_steps():
    months = np.array([*range(24), 84], "datetime64[M]")
    step_counts = count_drift_steps(months.astype("datetime64[us]").astype(int).tolist())
    assert step_counts.tolist() == [1] * 24 + [61]


def test_bursts_do_not_set_the_spacing():
    starts = [day * MICROSECONDS_PER_DAY + 1000 * index for day in range(10) for index in range(10)]
    assert 10 < count_drift_steps(starts).max() < 100


@pytest.mark.parametrize(("preset", "required_count"), [("jeffreys", 2), ("flat", 4)])
def test_improper_prior_predicts_once_the_posterior_is_proper(preset, required_count):
    model, periods, batches = create_series("normal", [{"values": [value]} for value in (3, 5, 4, 8, 6)])
    model = model.with_prior(preset)
    fit = PeriodFit(model, periods)
    expected = [index >= required_count for index in range(len(periods))]
    assert [summary.surprise is not None for summary in fit.summarize_periods(0.95, True)] == expected
    scores = [fit.score_batch(*period, batch) for period, batch in zip(periods, batches, strict=True)]
    assert [score != (None, None) for score in scores] == expected
    early_model = PeriodFit(model, periods[: required_count - 1]).current_model
    assert not early_model.family.is_proper(early_model.prior, model.family.create_empty_statistics())


@pytest.mark.parametrize("period_count", [0, 1])
@pytest.mark.parametrize("family_name", SCALAR_FAMILIES)
def test_fewer_than_two_periods_have_no_bayes_factor(family_name, period_count):
    model, periods, _ = simulate_series(np.random.default_rng(0), family_name, 5, np.zeros(period_count))
    fit = PeriodFit(model.with_prior(FAMILIES[family_name].example["prior"]), periods)
    assert fit.log_bayes_factor is None
    assert not fit.rejects_constant
    assert len(fit.summarize_periods(0.95, is_dynamic=True)) == period_count
    assert math.isfinite(get_marginal(fit.forecast_model).quantile(0.5))


@pytest.mark.parametrize(
    ("family_name", "batches"),
    [
        ("beta_binomial", [{"successes": 0, "trials": 1e15}]),
        ("beta_binomial", [{"successes": 1, "trials": 1}]),
        ("beta_binomial", [{"successes": 0, "trials": 1e15}, {"successes": 1e15, "trials": 1e15}]),
        ("gamma_poisson", [{"events": 0, "exposure": 1e100}, {"events": 1e15, "exposure": 1e-100}]),
        ("gamma_exponential", [{"events": 0, "exposure": 3}, {"events": 1e15, "exposure": 1e-100}]),
        ("normal_known_sd", [{"n": 1e15, "mean": 1e100}, {"n": 1, "mean": -1e-100}]),
        ("normal", [{"n": 1e15, "mean": 1e100, "sd": 1e-100}, {"n": 1, "mean": 0}]),
        ("lognormal", [{"values": [1e-100]}, {"values": [1e100]}, {"values": []}]),
    ],
)
def test_extreme_data_gives_finite_results(family_name, batches):
    model, periods, parsed_batches = create_series(family_name, batches * 6)
    fit = PeriodFit(model, periods)
    assert math.isfinite(fit.log_bayes_factor)
    assert fit.rejects_constant == (len(batches) > 1 and family_name != "lognormal")
    assert math.isfinite(get_marginal(fit.current_model).quantile(0.5))
    _, surprise = fit.score_batch(*periods[-2], parsed_batches[-2])
    assert 0 <= surprise <= 1
    for is_dynamic in (False, True):
        low, high = fit.summarize_periods(0.95, is_dynamic)[-1].interval
        assert low <= high
