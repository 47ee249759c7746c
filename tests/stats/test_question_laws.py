"""Tests of the statistical identities that hold for every registered family."""

import math

import numpy as np
import pytest
from mpmath import fp

from beliefdb.stats.analysis import density_grid, evidence, predictive
from beliefdb.stats.analysis.estimates import compute_estimates, compute_interval
from beliefdb.stats.analysis.posterior import Posterior
from beliefdb.stats.distributions import Continuous, ZeroInflated
from beliefdb.stats.distributions.hdi import compute_hdi
from beliefdb.stats.families.model import define_model
from beliefdb.stats.numerics import exact_sums
from beliefdb.validation.json_decoder import convert_value
from tests.stats import oracles
from tests.stats.examples import COIN_LIKELIHOODS, EXAMPLES

parametrize_examples = pytest.mark.parametrize("example", EXAMPLES.values(), ids=EXAMPLES)
SAMPLE_COUNT = 40_000


def build_model(example, prior=None):
    return define_model(example.family, example.known, prior or example.prior)


def summarize_points(example, points):
    family = build_model(example).family
    batch = convert_value(example.build_raw_batch(points), family.batch_type)
    return family.summarize_batch(batch), batch


def compute_totals(example, points):
    return exact_sums.add_statistics(
        build_model(example).family.create_empty_statistics(), summarize_points(example, points)[0]
    )


def build_posterior(example, points, parameter=None):
    return Posterior(build_model(example), compute_totals(example, points), parameter)


def compute_log_evidence(example, points, previous_points=()):
    return evidence.log_evidence(
        build_model(example),
        compute_totals(example, list(previous_points)),
        *summarize_points(example, points),
    )


@parametrize_examples
def test_log_evidence_obeys_the_chain_rule(example):
    data = example.data
    expected = compute_log_evidence(example, data)
    for split_index in range(len(data) + 1):
        first_points, last_points = data[:split_index], data[split_index:]
        log_marginal = compute_log_evidence(example, first_points)
        log_conditional = compute_log_evidence(example, last_points, first_points)
        assert log_marginal + log_conditional == pytest.approx(expected, abs=1e-12)


@parametrize_examples
def test_predictive_equals_the_evidence_ratio(example):
    point, *previous_points = example.data
    target, value = example.get_target_and_value(point)
    posterior = build_posterior(example, previous_points)
    distribution = posterior.family.get_predictive(posterior.prior, posterior.totals, target)

    def compute_evidence_ratio(new_point):
        log_joint = compute_log_evidence(example, [*previous_points, new_point])
        return math.exp(log_joint - compute_log_evidence(example, previous_points))

    if target.parameter:
        # The predictive of a vector is the marginal of one dimension, so integrate out the other.
        expected = fp.quad(lambda other: compute_evidence_ratio([value, other]), [-60, 2, 60])
    else:
        expected = compute_evidence_ratio(point)
    if isinstance(distribution, ZeroInflated):
        assert distribution.interval_probability(0, 0) == pytest.approx(compute_evidence_ratio(0), rel=1e-10)
        actual = distribution.nonzero_probability * math.exp(distribution.positive.logpdf(value))
    elif isinstance(distribution, Continuous):
        actual = math.exp(distribution.logpdf(value))
    else:
        actual = distribution.interval_probability(value, value)
    assert actual == pytest.approx(expected, rel=1e-10)


@parametrize_examples
def test_credible_intervals_and_hdis_have_the_requested_probability(example):
    for marginal in build_posterior(example, example.data).summary.marginals.values():
        region = compute_hdi(marginal, 0.8)
        low, high = compute_interval(marginal, 0.8)
        for intervals in (region, [(low, high)]):
            oracle_probability = sum(
                oracles.compute_tail_probability(marginal, end)
                - oracles.compute_tail_probability(marginal, start)
                for start, end in intervals
            )
            assert oracle_probability == pytest.approx(0.8, rel=1e-10)
            probability = sum(marginal.interval_probability(*interval) for interval in intervals)
            assert probability == pytest.approx(0.8, rel=1e-10)
        assert sum(end - start for start, end in region) <= (high - low) * (1 + 1e-12)


def assert_samples_match_distribution(samples, distribution):
    for probability in (0.05, 0.5, 0.95):
        quantile = distribution.quantile(probability)
        expected = distribution.interval_probability(-math.inf, quantile)
        assert_proportion_close(np.mean(samples <= quantile), expected, SAMPLE_COUNT)


def assert_proportion_close(actual, expected, trial_count):
    """Assert that the proportion `actual` is within four binomial standard errors of `expected`."""
    standard_error = math.sqrt(expected * max(1 - expected, 0) / trial_count)
    assert abs(actual - expected) <= 4 * standard_error + 1e-12


@parametrize_examples
def test_samples_match_their_distributions(example):
    posterior = build_posterior(example, example.data)
    rng = np.random.default_rng(1)
    samples = predictive.sample_parameters(posterior, rng, SAMPLE_COUNT, marginal_only=False)
    for name, marginal in posterior.summary.marginals.items():
        assert_samples_match_distribution(samples[name], marginal)
        assert_samples_match_distribution(marginal.sample(rng, SAMPLE_COUNT), marginal)
    for name, probability in getattr(posterior.summary.posterior, "probabilities", {}).items():
        assert_proportion_close(np.mean(samples["hypothesis"] == name), probability, SAMPLE_COUNT)
    target, _ = example.get_target_and_value(example.data[0])
    (predictive_samples,) = predictive.sample_predictive(posterior, target, rng, SAMPLE_COUNT).values()
    assert_samples_match_distribution(
        predictive_samples, posterior.family.get_predictive(posterior.prior, posterior.totals, target)
    )


@parametrize_examples
def test_credible_intervals_have_nominal_coverage_under_the_prior(example):
    rng = np.random.default_rng(2)
    run_count = 1000
    coverage_by_parameter = {}
    nominal_levels = []
    for _ in range(run_count):
        true_parameters, points = example.simulate(rng)
        if "hypothesis" in true_parameters:
            # The credible set is the most probable hypothesis, and its level is that probability.
            probabilities = build_posterior(example, points).summary.posterior.probabilities
            nominal_levels.append(max(probabilities.values()))
            map_hypothesis = max(probabilities, key=probabilities.get)
            coverage_by_parameter.setdefault("hypothesis", []).append(
                true_parameters["hypothesis"] == map_hypothesis
            )
        for name in example.integrands.keys() & true_parameters.keys():
            cdf_value = build_posterior(example, points, name).get_marginal()[1].cdf(true_parameters[name])
            coverage_by_parameter.setdefault(name, []).append(0.05 <= cdf_value <= 0.95)
    assert coverage_by_parameter
    for coverage_indicators in coverage_by_parameter.values():
        assert_proportion_close(np.mean(coverage_indicators), np.mean(nominal_levels or [0.9]), run_count)


@parametrize_examples
def test_map_equals_mle_under_a_flat_prior(example):
    known = {"size": 3} if example.family == "dirichlet_multinomial" else example.known
    model = define_model(example.family, known, "flat")
    totals = compute_totals(example, example.data * 3)
    summary = model.family.summarize_posterior(model.prior, totals)
    if not summary.marginals:

        def compute_likelihood(coin):
            return math.prod(COIN_LIKELIHOODS[flip][coin] for flip in example.data)

        assert compute_estimates(model, totals, summary, 0.9, ["map"])["map"] == {
            "hypothesis": max(COIN_LIKELIHOODS["heads"], key=compute_likelihood)
        }
        return
    result = compute_estimates(model, totals, summary, 0.9, ["map", "frequentist"])
    mles = {name: estimate.mle for name, estimate in result["estimates"].items()}
    assert result["map"] == pytest.approx(mles, rel=1e-12)


@parametrize_examples
def test_wald_interval_converges_to_the_credible_interval(example):
    model = build_model(example)
    totals = exact_sums.scale_statistics(compute_totals(example, example.data), 10**10)
    summary = model.family.summarize_posterior(model.prior, totals)
    include = ["frequentist"] if summary.marginals else []
    for estimate in compute_estimates(model, totals, summary, 0.9, include)["estimates"].values():
        low, high = estimate.interval
        assert estimate.wald_interval == pytest.approx(estimate.interval, abs=(high - low) * 1e-3)


@parametrize_examples
def test_posterior_density_is_normalized_and_proportional_to_prior_times_likelihood(example):
    for name in build_posterior(example, example.data).summary.marginals:
        grid = density_grid.compute_densities(build_posterior(example, example.data, name))
        assert np.trapezoid(grid.posterior, grid.x) == pytest.approx(1, abs=5e-3)
        unnormalized_pdf = example.integrands[name][0]
        expected = [unnormalized_pdf(x) for x in grid.x[::40].tolist()]
        # Two curves are proportional if the logarithm of their ratio is constant.
        assert np.std(np.log(grid.posterior[::40] / expected)) < 1e-7
        assert np.std(np.log(grid.prior * grid.likelihood / grid.posterior)) < 1e-9
