"""Test change points under dispersion and under improper priors."""

import msgspec
import numpy as np
import pytest

from beliefdb.errors import Invalid
from beliefdb.stats.analysis.evidence import find_change_point
from beliefdb.stats.dynamic import find_dispersed_change_point
from beliefdb.stats.families.model import define_model
from benchmarks.calibration import create_series, load_semmelweis, simulate_series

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
STEP = np.repeat([0.0, 1.0], [15, 25])


def find_constant_change_point(model, periods):
    """Return `find_change_point` for `periods`."""
    return find_change_point(model, [period.statistics for period in periods])


def test_semmelweis_change_is_in_june_1847():
    model, periods, _ = load_semmelweis()
    probabilities, log_bayes_factor = find_dispersed_change_point(model, periods)
    assert np.datetime64(periods[probabilities.argmax() + 1].start, "us") == np.datetime64("1847-06")
    assert log_bayes_factor > 5


@pytest.mark.parametrize("family_name", SCALAR_FAMILIES)
def test_dispersion_is_not_a_change(family_name):
    rng = np.random.default_rng(0)
    series_list = [simulate_series(rng, family_name, 100, rng.normal(0, 0.5, 30)) for _ in range(20)]
    assert sum(find_dispersed_change_point(model, periods)[1] > 3 for model, periods, _ in series_list) <= 1


@pytest.mark.parametrize("find", [find_constant_change_point, find_dispersed_change_point])
@pytest.mark.parametrize("family_name", SCALAR_FAMILIES)
def test_step_is_found_under_the_jeffreys_prior(family_name, find):
    rng = np.random.default_rng(0)
    model, periods, _ = simulate_series(rng, family_name, 200, STEP)
    probabilities, log_bayes_factor = find(model, periods)
    assert probabilities[14] > 0.9
    assert log_bayes_factor > 10
    assert find(*simulate_series(rng, family_name, 200, 0 * STEP)[:2])[1] < 0


@pytest.mark.parametrize("family_name", ["normal", "normal_known_sd"])
def test_step_of_many_standard_deviations_is_found(family_name):
    model, periods, _ = simulate_series(np.random.default_rng(0), family_name, 50, 1000 * STEP)
    probabilities, log_bayes_factor = find_dispersed_change_point(model, periods)
    assert probabilities[14] > 0.99
    assert log_bayes_factor > 100


def test_step_is_found_under_a_conflicting_prior():
    counts = np.random.default_rng(0).poisson(2000 + 1000 * STEP)
    model, periods, _ = create_series("gamma_poisson", [{"values": [count]} for count in counts.tolist()])
    probabilities, log_bayes_factor = find_dispersed_change_point(
        model.with_prior({"shape": 2, "rate": 1}), periods
    )
    assert probabilities[14] > 0.99
    assert log_bayes_factor > 10


@pytest.mark.parametrize("find", [find_constant_change_point, find_dispersed_change_point])
def test_improper_prior_does_not_depend_on_the_unit(find):
    values = np.random.default_rng(0).normal(2 * STEP)
    original, converted = (
        find(*create_series("normal", [{"values": [value]} for value in rows.tolist()])[:2])
        for rows in (values, 1e6 * values - 1e7)
    )
    assert converted[0] == pytest.approx(original[0])
    assert converted[1] == pytest.approx(original[1])


def test_change_in_categories_is_found_under_an_improper_prior():
    model = define_model("dirichlet_multinomial", None, {"alpha": {"a": 0, "b": 0}})
    batches = [{"counts": {"a": 50 + 100 * step, "b": 50}} for step in STEP.tolist()]
    groups = [
        model.family.summarize_batch(msgspec.convert(batch, model.family.batch_type)) for batch in batches
    ]
    probabilities, _ = find_change_point(model, groups)
    assert probabilities[14] > 0.9


@pytest.mark.parametrize("find", [find_constant_change_point, find_dispersed_change_point])
@pytest.mark.parametrize(("period_count", "message"), [(1, "at least two"), (3, "posterior is improper")])
def test_too_little_data_is_rejected(find, period_count, message):
    model, periods, _ = create_series("normal", [{"values": [5]}] * period_count)
    with pytest.raises(Invalid, match=message):
        find(model, periods)


@pytest.mark.parametrize("family_name", ["beta_binomial", "gamma_poisson"])
def test_large_dispersion_is_not_a_change(family_name):
    rng = np.random.default_rng(0)
    series_list = [simulate_series(rng, family_name, 200, rng.normal(0, 1.5, 100)) for _ in range(20)]
    assert sum(find_dispersed_change_point(model, periods)[1] > 3 for model, periods, _ in series_list) <= 1


@pytest.mark.parametrize("find", [find_constant_change_point, find_dispersed_change_point])
def test_zero_counts_have_no_change(find):
    model, periods, _ = create_series("gamma_poisson", [{"values": [0]}] * 30)
    assert find(model, periods)[1] < 1
