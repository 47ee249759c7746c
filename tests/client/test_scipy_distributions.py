"""Test that `Belief.distribution` agrees with the estimates of the server."""

import numpy as np
import pytest

from beliefdb.stats.families import FAMILIES


def build_mixture_prior(prior):
    """Return an equal mixture of `prior` and a copy whose hyperparameters are 10% larger."""
    components = [
        {"weight": 0.5, **{name: value * scale for name, value in prior.items()}} for scale in (1, 1.1)
    ]
    return {"mixture": components}


@pytest.mark.parametrize("use_mixture", [False, True])
@pytest.mark.parametrize("family", FAMILIES)
def test_distribution_matches_the_estimates(local, family, use_mixture):
    example = FAMILIES[family].example
    prior = example["prior"]
    if use_mixture and local.families()[family]["takes_mixtures"]:
        prior = build_mixture_prior(prior)
    local.create("b", family, prior, known=example.get("known"))
    belief = local.observe("b", **example["batch"])
    for parameter, estimate in belief.estimates.items():
        distribution = belief.distribution(parameter)
        assert distribution.interval(0.95) == pytest.approx(estimate.interval)
        assert distribution.median() == pytest.approx(estimate.median)
        assert distribution.cdf(estimate.median) == pytest.approx(0.5)
        samples = distribution.rvs(2000, np.random.default_rng(1))
        assert np.mean(samples < estimate.median) == pytest.approx(0.5, abs=0.04)
        if estimate.sd is not None:
            assert distribution.mean() == pytest.approx(estimate.mean)
            assert distribution.std() == pytest.approx(estimate.sd)
    if family == "hypotheses":
        expected_means = list(belief.posterior["probabilities"].values())
        assert list(belief.distribution().mean()) == pytest.approx(expected_means)
    if family == "dirichlet_multinomial":
        expected_means = [estimate.mean for estimate in belief.estimates.values()]
        assert list(belief.distribution().mean()) == pytest.approx(expected_means)


def test_mixture_with_a_dominant_component_matches_the_estimates(local):
    prior = local.elicit("beta_binomial", mean=0.1, sample_size=200, robust=0.1).prior
    local.create("b", "beta_binomial", prior)
    belief = local.observe("b", successes=150, trials=200)
    assert belief.distribution().interval(0.95) == pytest.approx(belief.estimates["p"].interval)
    assert belief.distribution().std() == pytest.approx(belief.estimates["p"].sd)
