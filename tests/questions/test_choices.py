"""Test contextual choices, propensities, and the exploration of improper arms."""

import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

from beliefdb import Client
from beliefdb.cli import main
from beliefdb.errors import Invalid

KNOWN = {"features": ["intercept", "age"]}
PRIOR = {"mean": [0, 0], "precision": 0.5, "shape": 2, "scale": 1}


def assert_choices_match_propensities(client, **request):
    response = client.choose(prefix="", n=20_000, seed=1, include=["propensity"], **request)
    counts = Counter(response.choices)
    frequencies = {name: counts[name] / 20_000 for name in response.propensities}
    assert frequencies == pytest.approx(response.propensities, abs=0.012)
    assert sum(response.propensities.values()) == pytest.approx(1, abs=1e-14)
    assert client.choose(prefix="", n=20_000, seed=1, **request).choices == response.choices
    return response.propensities


@pytest.mark.parametrize("feature_count", [2, 15])
@pytest.mark.parametrize(("goal", "sign"), [("max", 1), ("min", -1)])
def test_contextual_propensity_excludes_the_noise(local, feature_count, goal, sign):
    rng = np.random.default_rng(2)
    known = {"features": [f"x{index}" for index in range(feature_count)], "sd": 2}
    x = rng.normal(size=feature_count)
    means, variances = [], []
    for name in "ab":
        rows, responses = rng.normal(size=(30, feature_count)), rng.normal(size=30)
        local.create(name, "linear_regression", {"mean": [0] * feature_count, "precision": 1}, known=known)
        local.observe(name, x=rows, y=responses)
        covariance = np.linalg.inv(np.eye(feature_count) + rows.T @ rows / 4)
        means.append(x @ covariance @ rows.T @ responses / 4)
        variances.append(x @ covariance @ x)
    expected = stats.norm.cdf(sign * (means[0] - means[1]) / np.sqrt(sum(variances)))
    assert assert_choices_match_propensities(local, x=x, goal=goal)["a"] == pytest.approx(expected, abs=1e-10)


def test_improper_arms_are_explored_first(local):
    for name, prior in [("a", {"alpha": 0, "beta": 0}), ("b", "flat"), ("c", {"alpha": 0, "beta": 0})]:
        local.create(name, "beta_binomial", prior)
    assert assert_choices_match_propensities(local) == {"a": 0.5, "b": 0, "c": 0.5}
    assert local.choose(["a", "c"]).parameter == "p"
    local.observe("a", successes=1, trials=2)
    assert assert_choices_match_propensities(local) == {"a": 0, "b": 0, "c": 1}


def test_tied_samples_are_chosen_equally_often(local):
    # About half of the samples of this prior overflow, so quadrature does not apply.
    for name in "abc":
        local.create(name, "linear_regression", PRIOR | {"shape": 0.001, "scale": 0.001}, known=KNOWN)
    for x in ([1, 2], [0, 0]):
        propensities = assert_choices_match_propensities(local, x=x)
        assert list(propensities.values()) == pytest.approx([1 / 3] * 3, abs=0.004)


def test_named_context_is_ordered_by_feature(local):
    local.create("a", "linear_regression", PRIOR | {"mean": [100, 0]}, known=KNOWN)
    local.create("b", "linear_regression", PRIOR | {"mean": [0, 100]}, known=KNOWN)
    x = pd.Series({"age": 0, "intercept": 1})
    assert local.choose(prefix="", x=x, seed=1).choices == ["a"]
    assert local.choose(iter("ab"), x=x, seed=1).choices == ["a"]
    assert local.choose(prefix="", parameter="age", seed=1).choices == ["b"]


def test_invalid_choice_names_its_cause(local):
    local.create("a", "linear_regression", PRIOR, known=KNOWN)
    local.create("b", "linear_regression", "flat", known=KNOWN)
    local.create("reversed", "linear_regression", PRIOR, known={"features": ["age", "intercept"]})
    local.create("coin", "beta_binomial", "flat")
    for other_name, request, message in [
        ("b", {}, "x is missing"),
        ("b", {"x": []}, "x has 0 numbers; expected 2"),
        ("b", {"x": [1, 2], "parameter": "age"}, "both set"),
        ("b", {"parameter": "height"}, "parameter is"),
        ("b", {"x": [1, 2], "include": ["hdi"]}, "include has"),
        ("reversed", {"x": [1, 2]}, "same features in the same order"),
        ("coin", {"x": [1, 2]}, '"coin" is beta_binomial'),
    ]:
        with pytest.raises(Invalid, match=message):
            local.choose(["a", other_name], **request)


def test_commands_run_a_bandit(shared_server, name):
    def run_command(*arguments):
        result = CliRunner().invoke(main, arguments, env={"BELIEFDB_URL": shared_server.url})
        assert result.exit_code == 0, result.output
        return result.stdout.splitlines()

    with Client(shared_server.url) as client:
        client.create(f"{name}:a", "linear_regression", PRIOR, known=KNOWN)
        client.create(f"{name}:b", "linear_regression", "flat", known=KNOWN)
    for revision, expected_version in [(1, 1), (0, 1), (2, 2)]:
        options = ["--key=visit", "--replace", f"--revision={revision}", "--json"]
        output = run_command("observe", f"{name}:a", "x=1,2", "y=1", *options)
        assert json.loads("".join(output))["version"] == expected_version
    assert run_command("choose", "--prefix", name, "--x=1,2", "--n=2") == [f"{name}:b"] * 2
    assert run_command("choose", "--prefix", name, "--x=1,2", "--propensity")[-1].split()[-2:] == ["1", "1"]
