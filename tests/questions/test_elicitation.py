"""Test the elicitation of a prior from an interval, from moments or from a sample size."""

import pytest

# The results do not depend on the database.
pytestmark = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


def elicit_prior(api, **body):
    return api.post_json("/v1/priors/elicit", body, 200)


@pytest.mark.parametrize(
    ("family", "interval", "extra_fields"),
    [
        ("beta_binomial", [0.05, 0.3], {}),
        ("beta_binomial", [1e-9, 0.999], {}),
        ("beta_binomial", [0.9999, 0.99991], {}),
        ("gamma_poisson", [1e-7, 2], {}),
        ("gamma_exponential", [300, 301], {}),
        ("normal_known_sd", [-1, 5], {"known": {"sd": 2}}),
        ("normal", [110, 130], {"sample_size": 4}),
        ("lognormal", [1, 2], {"sample_size": 4}),
    ],
)
def test_elicited_prior_satisfies_its_constraints(api, family, interval, extra_fields):
    response = elicit_prior(api, family=family, interval=interval, level=0.9, **extra_fields)
    api.create_belief(family=family, prior=response["prior"], known=extra_fields.get("known"))
    estimate, *_ = api.get_belief(level=0.9)["estimates"].values()
    assert estimate["interval"] == pytest.approx(interval, rel=1e-9)
    if "sample_size" not in extra_fields:
        for constraint in ({"sd": estimate["sd"]}, {"sample_size": response["effective_sample_size"]}):
            equivalent = elicit_prior(api, family=family, mean=estimate["mean"], **constraint, **extra_fields)
            assert equivalent["prior"] == pytest.approx(response["prior"], rel=1e-9)


def test_conflicting_data_overrides_robust_prior(api):
    response = elicit_prior(api, family="beta_binomial", mean=0.1, sample_size=500, robust=0.1)
    assert response["effective_sample_size"] < 10
    api.create_belief(prior=response["prior"])
    assert api.observe_batch(successes=18, trials=20)["estimates"]["p"]["mean"] == pytest.approx(19 / 22)


def test_vague_component_is_wider_than_weak_informative_component(api):
    response = elicit_prior(api, family="normal_known_sd", known={"sd": 8}, interval=[90, 150], robust=0.2)
    informative, vague = response["prior"]["mixture"]
    assert vague["sd"] == pytest.approx(2 * informative["sd"])
