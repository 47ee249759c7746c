"""Compare the families of skewed values, durations, runs and variances with independent references."""

import math

import numpy as np
import pytest
from mpmath import mp
from scipy import integrate, stats

from beliefdb.errors import Invalid
from beliefdb.stats.analysis.comparison import compare_marginals
from beliefdb.stats.distributions import Beta, GeneralizedGamma, LognormalMean
from beliefdb.stats.distributions.discrete import BetaNegativeBinomial
from beliefdb.stats.families.model import define_model
from beliefdb.stats.numerics import exact_sums
from tests.stats import oracles


def observe_values(client, family, prior, known, **batch):
    client.create("b", family, prior, known=known)
    return client.observe("b", **batch)


@pytest.mark.parametrize(
    ("family", "prior", "known", "values", "posterior", "predictive"),
    [
        (
            "negative_binomial",
            {"alpha": 2, "beta": 3},
            {"successes": 3},
            [4, 0, 9],
            {"alpha": 11, "beta": 16},
            stats.betanbinom(3, 11, 16),
        ),
        (
            "weibull_known_shape",
            {"shape": 2, "rate": 14},
            {"shape": 2},
            [1, 6, 7],
            {"shape": 5, "rate": 100},
            stats.burr12(2, 5, scale=10),
        ),
        (
            "normal_known_mean",
            {"shape": 2, "scale": 3},
            {"mean": 1},
            [4, 0, 1, 3],
            {"shape": 4, "scale": 10},
            stats.t(8, 1, math.sqrt(2.5)),
        ),
    ],
)
def test_posterior_and_predictive_match_scipy(local, family, prior, known, values, posterior, predictive):
    assert observe_values(local, family, prior, known, values=values).posterior == posterior
    prediction = local.predict("b", at_most=5)
    assert (prediction.mean, prediction.sd) == pytest.approx((predictive.mean(), predictive.std()))
    assert prediction.interval == pytest.approx(predictive.interval(0.95))
    assert prediction.probability == pytest.approx(predictive.cdf(5))


def test_pareto_predictive_is_the_posterior_mean_of_the_survival_function(local):
    belief = observe_values(
        local, "pareto", "jeffreys", {"minimum": 10}, values=[10 * math.e, 10 * math.e**2]
    )
    assert belief.posterior == pytest.approx({"shape": 2, "rate": 3})
    expected = stats.gamma(2, scale=1 / 3).expect(lambda index: stats.pareto.sf(50, index, scale=10))
    prediction = local.predict("b", at_least=50)
    assert prediction.probability == pytest.approx(expected)
    assert prediction.mean is None
    assert local.predict("b", at_most=10).probability == 0


@pytest.mark.parametrize(
    ("family", "prior", "known", "batch", "compute_likelihood", "prior_distribution"),
    [
        (
            "negative_binomial",
            {"alpha": 2, "beta": 3},
            {"successes": 3},
            {"values": [4, 0, 9]},
            lambda p: stats.nbinom.pmf([4, 0, 9], 3, p).prod(),
            stats.beta(2, 3),
        ),
        (
            "negative_binomial",
            {"alpha": 2, "beta": 3},
            {"successes": 1},
            {"values": [4, 0]},
            lambda p: stats.geom.pmf([5, 1], p).prod(),
            stats.beta(2, 3),
        ),
        (
            "weibull_known_shape",
            {"shape": 2, "rate": 4},
            {"shape": 0.5},
            {"values": [3, 8], "censored": [False, True]},
            lambda rate: (
                stats.weibull_min.pdf(3, 0.5, scale=rate**-2) * stats.weibull_min.sf(8, 0.5, scale=rate**-2)
            ),
            stats.gamma(2, scale=1 / 4),
        ),
        (
            "pareto",
            {"shape": 2, "rate": 1},
            {"minimum": 3},
            {"values": [4, 9]},
            lambda index: stats.pareto.pdf([4, 9], index, scale=3).prod(),
            stats.gamma(2),
        ),
    ],
)
def test_log_evidence_is_the_prior_mean_of_the_likelihood(
    local, family, prior, known, batch, compute_likelihood, prior_distribution
):
    observe_values(local, family, prior, known, **batch)
    expected, _ = integrate.fixed_quad(
        np.vectorize(lambda x: compute_likelihood(x) * prior_distribution.pdf(x)),
        0,
        prior_distribution.isf(1e-12),
        n=50,
    )
    assert local.entry("b", 1, include=["surprise"]).log_evidence == pytest.approx(math.log(expected))


def test_weibull_with_shape_one_is_the_exponential(local):
    batch = {"values": [6, 0, 32], "censored": [False, False, True]}
    weibull = observe_values(local, "weibull_known_shape", "flat", {"shape": 1}, **batch)
    local.create("exponential", "gamma_exponential", "flat")
    mean, scale = local.observe("exponential", **batch).estimates["mean"], weibull.estimates["scale"]
    for field in ("mean", "median", "mode", "sd", "interval"):
        assert getattr(scale, field) == pytest.approx(getattr(mean, field), rel=1e-12)


@pytest.mark.parametrize("shape", [5.0, 400.0, 1e4, 1e15])
@pytest.mark.parametrize("exponent", [-0.5, -3.0])
@mp.workdps(60)
def test_generalized_gamma_moments_match_mpmath(shape, exponent):
    mean, mean_square = (
        mp.rf(shape, order / mp.mpf(exponent)) / mp.mpf(7) ** (order / mp.mpf(exponent)) for order in (1, 2)
    )
    distribution = GeneralizedGamma(shape, 7.0, exponent)
    assert distribution.mean() == pytest.approx(float(mean), rel=1e-12, abs=0)
    assert distribution.sd() == pytest.approx(float(mp.sqrt(mean_square - mean**2)), rel=1e-8, abs=0)


@pytest.mark.parametrize(("alpha", "beta"), [(0.5, 3.0), (4.0, 1e6), (50.0, 200.0), (1e9, 1e12)])
@mp.workdps(40)
def test_geometric_predictive_has_its_closed_form_tail(alpha, beta):
    def compute_survival(count):
        return float(mp.rf(beta, count) / mp.rf(alpha + beta, count))

    distribution = BetaNegativeBinomial(1.0, alpha, beta)
    for tail_probability in (0.9, 0.025, 1e-5):
        count = distribution.quantile(tail_probability, upper=True)
        survival = compute_survival(count + 1)
        assert distribution.interval_probability(count + 1, math.inf) == pytest.approx(
            survival, rel=1e-7, abs=0
        )
        assert survival * (1 - 1e-7) <= tail_probability <= compute_survival(count) * (1 + 1e-7)


@pytest.mark.parametrize(
    ("kappa", "shape", "scale"), [(1, 2, 1), (2, 0.5, 0.5), (40, 20, 100), (1e4, 5e3, 50)]
)
def test_lognormal_mean_matches_the_integral_of_its_bessel_density(kappa, shape, scale):
    """The logarithm has the generalized hyperbolic skew t distribution of Aas and Haff (2006)."""
    distribution = LognormalMean(0.0, kappa, shape, scale)
    for probability in (0.001, 0.5, 0.9):
        x = distribution.quantile(probability)
        assert oracles.compute_tail_probability(distribution, x) == pytest.approx(probability, abs=1e-9)
        with mp.workdps(30):
            y, order = mp.log(x), mp.mpf(shape) + 0.5
            a, b = scale + kappa * y * y / 2, mp.mpf(kappa) / 8
            constant = mp.sqrt(kappa / (2 * mp.pi)) * mp.mpf(scale) ** shape / mp.gamma(shape)
            pdf = (
                2
                * constant
                * mp.exp(kappa * y / 2)
                * (b / a) ** (order / 2)
                * mp.besselk(order, 2 * mp.sqrt(a * b))
            )
            assert distribution.logpdf(x) == pytest.approx(float(mp.log(pdf) - y), abs=1e-7)


@pytest.mark.parametrize(
    ("distribution", "tolerance"),
    [
        (LognormalMean(3.0, 200.0, 100.0, 120.0, Beta(201.0, 4801.0)), 1e-9),
        (LognormalMean(3.0, 200.0, 100.0, 1.0, Beta(201.0, 4801.0)), 1e-6),
        (LognormalMean(1.0, 3.0, 1.0, 0.2, Beta(3.5, 1e5)), 1e-3),
        (LognormalMean(1.0, 1e6, 2.0, 2.0), 1e-3),
    ],
)
def test_mean_quantiles_have_their_documented_accuracy(distribution, tolerance):
    for probability in (0.025, 0.5, 0.975):
        actual = oracles.compute_tail_probability(distribution, distribution.quantile(probability))
        assert actual == pytest.approx(probability, abs=tolerance)


def test_revenue_interval_contains_the_true_mean_and_has_no_expectation(local):
    rng = np.random.default_rng(0)
    values = rng.lognormal(3, 1, 20_000) * (rng.random(20_000) < 0.05)
    mean = observe_values(local, "delta_lognormal", "jeffreys", None, values=values.tolist()).estimates[
        "mean"
    ]
    assert (mean.mean, mean.sd) == (None, None)
    assert (
        mean.median * 0.85 < mean.interval[0] < 0.05 * math.exp(3.5) < mean.interval[1] < mean.median * 1.15
    )


def test_delta_lognormal_mixture_mode_is_the_highest_joint_density():
    components = [
        {"weight": 0.5, "alpha": 4, "beta": 6, "mean": 0, "kappa": 2, "shape": 3, "scale": 2},
        {"weight": 0.5, "alpha": 6, "beta": 5, "mean": 0.3, "kappa": 3, "shape": 4, "scale": 3},
    ]
    model = define_model("delta_lognormal", None, {"mixture": components})
    mode = model.family.compute_joint_mode(model.prior, model.family.create_empty_statistics(), [])
    point = np.array([mode["nonzero_probability"], mode["log_mean"], mode["log_sd"] ** 2])

    def compute_density(share, mean, variance):
        return sum(
            stats.beta.pdf(share, prior["alpha"], prior["beta"])
            * stats.norm.pdf(mean, prior["mean"], math.sqrt(variance / prior["kappa"]))
            * stats.invgamma.pdf(variance, prior["shape"], scale=prior["scale"])
            for prior in components
        )

    for step in 1e-4 * np.vstack([np.eye(3), -np.eye(3)]):
        assert compute_density(*point) > compute_density(*point + step)


@pytest.mark.parametrize(
    ("family", "known", "field"),
    [
        ("pareto", {"minimum": 1}, "sum_of_log_ratios"),
        ("weibull_known_shape", {"shape": 1.5}, "exposure"),
        ("delta_lognormal", None, "sum_of_logs"),
    ],
)
def test_replay_accepts_only_the_rounding_of_another_processor(family, known, field):
    model = define_model(family, known, "flat")
    statistics = model.family.summarize_batch(model.family.batch_type(values=[2.0, 30.0]))
    for relative_error, is_accepted in ((2**-50, True), (2**-30, False)):
        stored = statistics | {field: statistics[field] * (1 + exact_sums.sum_exactly([relative_error]))}
        assert model.family.are_statistics_close(stored, statistics) == is_accepted
    count_field = next(iter(statistics))
    assert not model.family.are_statistics_close(statistics | {count_field: 3}, statistics)


def test_variance_prior_has_the_stated_moments(local):
    prior = local.elicit("normal_known_mean", mean=4, sd=3).prior
    assert stats.invgamma.stats(prior["shape"], scale=prior["scale"]) == pytest.approx((4, 9))
    with pytest.raises(Invalid, match="sample_size is 2; with mean, expected more than 2"):
        local.elicit("normal_known_mean", known={"mean": 0}, mean=4, sample_size=2)


def test_revenue_interval_that_the_share_alone_exceeds_is_rejected(local):
    with pytest.raises(Invalid, match="narrower than the uncertainty of nonzero_probability"):
        local.elicit("delta_lognormal", interval=[2, 2.1], sample_size=100, nonzero_probability=0.1)


def test_arms_with_a_few_purchases_can_be_compared():
    marginals = [
        LognormalMean(3.0, 1.0, 2.0, 1.0, Beta(2.0, 10.0)),
        LognormalMean(3.0, 3.0, 1.0, 0.2, Beta(3.5, 100.5)),
    ]
    (probability, _), _ = compare_marginals(marginals, maximize=True)
    rng = np.random.default_rng(0)
    first, second = (marginal.sample_unconstrained(rng, 100_000) for marginal in marginals)
    assert probability == pytest.approx(np.mean(first > second), abs=0.005)
