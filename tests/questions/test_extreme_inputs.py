"""Tests that every question, for inputs at the limits, returns neither status 500 nor a NaN."""

import math
import random

import msgspec
import numpy as np
import pytest

from beliefdb.api import responses
from beliefdb.stats.families import FAMILIES
from beliefdb.stats.families.mixable_base import MixableFamily

SHAPES = [1e-9, 1e-3, 0.5, 1, 2, 30, 1e6, 1e12, 1e18]
MAGNITUDES = [1e-100, 1e-6, 1, 3, 1e9, 1e100]
COUNTS = [0, 1, 7, 10**5, 10**15]


def create_generators(family, rng):
    """Return a random `known` for `family`, a function that samples priors and one that samples batches."""

    def sample_shape():
        return rng.choice(SHAPES)

    def sample_magnitude():
        return rng.choice(MAGNITUDES)

    def sample_count():
        return rng.choice(COUNTS)

    def sample_real():
        return sample_magnitude() * rng.choice([-1, 0, 1])

    def sample_normal_inverse_gamma_prior():
        return {
            "mean": sample_real(),
            "kappa": sample_shape(),
            "shape": sample_shape(),
            "scale": sample_magnitude(),
        }

    def sample_gamma_prior():
        return {"shape": sample_shape(), "rate": sample_magnitude()}

    known_sd = rng.choice([None, None, 1e-30, 1e30])

    def sample_noise_prior():
        return {} if known_sd else {"shape": sample_shape(), "scale": sample_magnitude()}

    def sample_event_batch():
        return {"events": sample_count(), "exposure": sample_magnitude()}

    return {
        "beta_binomial": (
            {},
            lambda: {"alpha": sample_shape(), "beta": sample_shape()},
            lambda: {"successes": sample_count(), "failures": sample_count()},
        ),
        "gamma_poisson": ({}, sample_gamma_prior, sample_event_batch),
        "gamma_exponential": ({}, sample_gamma_prior, sample_event_batch),
        "normal_known_sd": (
            {"sd": sample_magnitude()},
            lambda: {"mean": sample_real(), "sd": sample_magnitude()},
            lambda: {"values": [sample_real(), sample_real()]},
        ),
        "normal": (
            {},
            sample_normal_inverse_gamma_prior,
            lambda: {"n": sample_count(), "mean": sample_real(), "sd": sample_magnitude()},
        ),
        "lognormal": (
            {},
            sample_normal_inverse_gamma_prior,
            lambda: {"values": [sample_magnitude(), sample_magnitude()]},
        ),
        "delta_lognormal": (
            {},
            lambda: {"alpha": sample_shape(), "beta": sample_shape(), **sample_normal_inverse_gamma_prior()},
            lambda: {"values": [sample_magnitude(), abs(sample_real())]},
        ),
        "negative_binomial": (
            {"successes": rng.choice(COUNTS[1:])},
            lambda: {"alpha": sample_shape(), "beta": sample_shape()},
            lambda: {"values": [sample_count(), sample_count()]},
        ),
        "weibull_known_shape": (
            {"shape": rng.choice([0.01, 0.5, 1, 10])},
            sample_gamma_prior,
            lambda: {"values": [rng.choice([0, 1e-6, 1e9]), 3], "censored": [False, rng.random() < 0.5]},
        ),
        "pareto": ({"minimum": 1e-100}, sample_gamma_prior, lambda: {"values": [sample_magnitude()]}),
        "normal_known_mean": (
            {"mean": sample_real()},
            lambda: {"shape": sample_shape(), "scale": sample_magnitude()},
            lambda: {"values": [sample_real(), sample_real()]},
        ),
        "dirichlet_multinomial": (
            {},
            lambda: {"alpha": {"a": sample_shape()}, "default_alpha": sample_shape(), "size": 3},
            lambda: {"counts": {"a": sample_count(), "b": sample_count()}},
        ),
        "hypotheses": (
            {"likelihoods": {"a": {"h": 1e-100, "k": 1}, "b": {"h": 1, "k": 0}}},
            lambda: {"probabilities": {"h": 1e-100, "k": 1}},
            lambda: {"values": [rng.choice("ab")] * rng.choice([0, 1, 1000])},
        ),
        "linear_regression": (
            {"features": ["u", "v"], "sd": known_sd},
            lambda: {
                "mean": [sample_real(), sample_real()],
                "precision": sample_magnitude(),
                **sample_noise_prior(),
            },
            lambda: {
                "x": [[sample_real(), sample_real()], [1, sample_real()]],
                "y": [sample_real(), sample_real()],
            },
        ),
        "multivariate_normal": (
            {"dimensions": ["u", "v"]},
            lambda: {
                "mean": [sample_real(), sample_real()],
                "kappa": sample_shape(),
                "df": 1 + sample_shape(),
                "scale": [[sample_magnitude(), 0], [0, sample_magnitude()]],
            },
            lambda: {"values": [[sample_real(), sample_real()], [sample_real(), sample_real()]]},
        ),
    }[family]


def contains_nan(value):
    if isinstance(value, np.ndarray):
        return contains_nan(value.tolist())
    if isinstance(value, msgspec.Struct):
        return contains_nan(msgspec.structs.astuple(value))
    if isinstance(value, dict):
        return any(map(contains_nan, value.values()))
    if isinstance(value, list | tuple):
        return any(map(contains_nan, value))
    return isinstance(value, float) and math.isnan(value)


def sample_prediction_query(family, rng):
    """Return a query string with an extreme value for each prediction field of `family`."""
    arguments = {
        "trials": f"trials={rng.choice(COUNTS[1:])}",
        "exposure": f"exposure={rng.choice(MAGNITUDES)}",
        "x": "x=1,1e100",
        "category": "category=a",
    }
    query = "&".join(arguments.get(field, "") for field in FAMILIES[family].prediction_fields)
    # In a query string, the plus sign of 1e+100 would be decoded as a space.
    return query.replace("+", "")


def generate_question_paths(name, parameter, prediction_query):
    """Yield the path of every GET question about the belief `name`, in three views."""
    for view in ("version=0", "version=2", "half_life=2d&until=2021-06"):
        parameter_query = f"{view}&parameter={parameter}" if parameter else view
        for question in (
            "?include=hdi,frequentist,map&",
            "/probability?above=0.3&",
            "/quantiles?q=1e-30,0.6&",
            "/density?",
        ):
            yield f"beliefs/{name}{question}{parameter_query}"
        for question in (
            f"/predictive?at_least=2&{prediction_query}&",
            "/samples?n=9&",
            f"/samples?n=9&of=predictive&{prediction_query}&",
            "/changepoint?",
            "/trend?",
            "/trend?model=dynamic&",
            "/penalized?penalty=l1&strength=1&",
        ):
            yield f"beliefs/{name}{question}{view}"


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
@pytest.mark.parametrize("family", FAMILIES)
def test_no_question_fails_at_the_limits(api, family, monkeypatch, caplog):
    rng = random.Random(1)
    failures = []
    encode_json = responses.encode_json

    def encode_json_or_nan(document):
        # The encoder writes NaN as null, which would hide it.
        return b"NaN" if contains_nan(document) else encode_json(document)

    monkeypatch.setattr(responses, "encode_json", encode_json_or_nan)

    def check_request(method, path, body=None):
        caplog.clear()
        response = api.send_request(method, f"/v1/{path}", body)
        if response.status_code == 500 or response.text == "NaN\n":
            failures.append((path, body, known, prior, batches, caplog.text[-420:] or "NaN"))

    # Extreme priors give the mean of delta_lognormal its largest quadrature, which is slow.
    for iteration in range(4 if family == "delta_lognormal" else 12):
        known, sample_prior, sample_batch = create_generators(family, rng)
        names = [f"{iteration}:{index}" for index in range(2)]
        use_mixture = iteration % 3 == 2 and issubclass(FAMILIES[family], MixableFamily)
        for name in names:
            mixture = {"mixture": [{"weight": 0.5, **sample_prior()} for _ in range(2)]}
            prior = mixture if use_mixture else sample_prior()
            batches = [sample_batch() | {"observed_at": month} for month in ("2020-01", "2021-01")]
            check_request("POST", "beliefs", {"name": name, "family": family, "known": known, "prior": prior})
            for batch in batches:
                check_request("POST", f"beliefs/{name}/observations?include=surprise", batch)

        name = names[-1]
        prediction_query = sample_prediction_query(family, rng)
        parameter = rng.choice(getattr(FAMILIES[family], "parameters", [None]))
        for path in generate_question_paths(name, parameter, prediction_query):
            check_request("GET", path)
        what_if = {"priors": [sample_prior(), "flat"], "batch": sample_batch()}
        check_request("POST", f"beliefs/{name}/what-if", what_if)
        for route in ("comparisons", "choices"):
            goal = rng.choice(["max", "min"])
            check_request("POST", route, {"beliefs": names, "parameter": parameter, "goal": goal})
        check_request("POST", "rankings", {"beliefs": names})
        interval = sorted(rng.sample([*MAGNITUDES, 0.5, 1 - 1e-12], 2))
        check_request("POST", "priors/elicit", {"family": family, "known": known, "interval": interval})
        assert api.verify_belief(name)["ok"]
    assert not failures
