"""Test the effective sample size by the expected local information ratio."""

import numpy as np
import pytest

from beliefdb.stats.analysis.elicitation import compute_effective_sample_size
from beliefdb.stats.analysis.posterior import Posterior
from beliefdb.stats.families.model import define_model

ROBUST_BETA = {"mixture": [{"weight": 0.8, "alpha": 10, "beta": 30}, {"weight": 0.2, "alpha": 1, "beta": 1}]}
GAMMA_MIXTURE = {
    "mixture": [{"weight": 0.7, "shape": 20, "rate": 10}, {"weight": 0.3, "shape": 4, "rate": 1}]
}
NORMAL_MIXTURE = {"mixture": [{"weight": 0.5, "mean": 0, "sd": 1}, {"weight": 0.5, "mean": 2, "sd": 3}]}


@pytest.mark.parametrize(
    ("prior", "expected_size"),
    [(ROBUST_BETA, pytest.approx(25.89, abs=0.005)), ({"alpha": 10, "beta": 30}, 40), ("jeffreys", None)],
)
def test_preview_and_what_if_report_elir(api, prior, expected_size):
    preview = api.post_json("/v1/priors/preview", {"family": "beta_binomial", "prior": prior}, 200)
    assert preview["elir_sample_size"] == expected_size
    api.create_belief("a")
    (scenario,) = api.post_json("/v1/beliefs/a/what-if", {"priors": [prior]}, 200)["results"]
    assert scenario["elir_sample_size"] == expected_size


@pytest.mark.parametrize(
    ("family", "known", "prior", "low", "compute_information"),
    [
        ("gamma_poisson", None, GAMMA_MIXTURE, 1e-3, lambda rate: 1 / rate),
        ("gamma_exponential", None, GAMMA_MIXTURE, 1e-3, lambda rate: 1 / rate**2),
        ("pareto", {"minimum": 1}, GAMMA_MIXTURE, 1e-3, lambda index: 1 / index**2),
        ("normal_known_sd", {"sd": 5}, NORMAL_MIXTURE, -25, lambda mean: 1 / 25),
    ],
)
def test_elir_matches_finite_differences(family, known, prior, low, compute_information):
    model = define_model(family, known, prior)
    x = np.linspace(low, 30, 100_001)
    _, marginal = Posterior(model, model.family.create_empty_statistics()).get_marginal()
    log_density = marginal.logpdf(x)
    local_information = -np.gradient(np.gradient(log_density, x), x)
    expected_size = np.trapezoid(np.exp(log_density) * local_information / compute_information(x), x)
    sample_size = compute_effective_sample_size(model.family, model.prior)
    assert sample_size.elir_value == pytest.approx(expected_size, rel=1e-4)
