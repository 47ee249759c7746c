"""Test data and reference densities for each family.

The densities are written from the model's definition, so they are independent of the conjugate update under
test. They are unnormalized. Constant factors such as 1e12 keep their integrals well above the absolute
tolerance of the quadrature.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import product
from math import exp, log, prod, sqrt
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st
from mpmath import fp
from scipy.stats import invwishart, weibull_min

from beliefdb.stats.families.base import PredictionTarget


class ExtremeCase(NamedTuple):
    """A prior and batches at the limits of the valid range, with the posterior means that they must give."""

    prior: dict | str
    batches: list
    expected_means: dict


@dataclass(frozen=True)
class Example:
    """A model and data for the property tests. A point is one observation for `build_raw_batch`."""

    family: str
    prior: dict
    point_strategy: st.SearchStrategy
    # A list of points.
    data: list
    # The same data as summary batches, whose numbers are exactly representable as floats.
    summary_batches: list
    # For each parameter: its unnormalized marginal posterior density given `data`, and breakpoints.
    integrands: dict
    extreme_cases: list[ExtremeCase]
    # Takes an rng, and returns parameters sampled from the prior and points sampled given those parameters.
    simulate: Callable
    # Takes a point, and returns the `PredictionTarget` that predicts it and its observed value.
    get_target_and_value: Callable = lambda point: (PredictionTarget(), point)
    # Takes a list of points, and returns a raw batch.
    build_raw_batch: Callable = lambda points: {"values": points}
    known: dict = field(default_factory=dict)


EXTREME_MAGNITUDES = (1e-6, 1, 1e15)
finite_floats = st.just(0.0) | st.floats(1e-100, 1e100) | st.floats(-1e100, -1e-100) | st.floats(1, 2)


def normal_pdf_kernel(x, mean, sd):
    """Return the normal density without its factor 1 / sqrt(2 pi)."""
    return exp(-(((x - mean) / sd) ** 2) / 2) / sd


def get_category_target(category):
    """Return the target and the observed count for one trial whose outcome is `category`."""
    return PredictionTarget(category=category), 1


# beta_binomial

BERNOULLI_VALUES = [1, 0, 0, True, 1, False, 0]


def simulate_bernoulli(rng, p):
    return {"p": p}, (rng.random(6) < p).tolist()


def beta_binomial_pdf(p):
    return p**1.5 * (1 - p) ** 9 * prod(p if value else 1 - p for value in BERNOULLI_VALUES)


beta_binomial = Example(
    family="beta_binomial",
    prior={"alpha": 2.5, "beta": 10},
    point_strategy=st.sampled_from([0, 1, False, True]),
    data=BERNOULLI_VALUES,
    simulate=lambda rng: simulate_bernoulli(rng, rng.beta(2.5, 10)),
    summary_batches=[{"successes": 1, "trials": 3}, {"successes": 2, "failures": 2}],
    integrands={"p": (beta_binomial_pdf, [0, 1])},
    extreme_cases=[
        *(
            ExtremeCase({"alpha": alpha, "beta": beta}, [], {})
            for alpha, beta in product(EXTREME_MAGNITUDES, repeat=2)
        ),
        ExtremeCase({"alpha": 1e-6, "beta": 1e-6}, [{"successes": 25e13, "trials": 1e15}] * 20, {"p": 0.25}),
        ExtremeCase({"alpha": 1e-6, "beta": 1e-6}, [{"successes": 0, "trials": 1e15}], {"p": 1e-21}),
        ExtremeCase({"alpha": 1e-6, "beta": 1e-6}, [{"successes": 1e15, "failures": 0}], {"p": 1}),
        ExtremeCase("flat", [{"successes": 999, "trials": 1e15}], {"p": 1e-12}),
    ],
)

# gamma_poisson. A point is a count and its exposure.

POISSON_POINTS = [(3, 0.5), (0, 1.25), (7, 2.0)]
EXTREME_GAMMA_PRIOR_CASES = [
    ExtremeCase({"shape": shape, "rate": rate}, [], {})
    for shape, rate in product(EXTREME_MAGNITUDES, repeat=2)
]


def build_poisson_batch(points):
    return {"values": [count for count, _ in points], "exposures": [exposure for _, exposure in points]}


def simulate_gamma_poisson(rng):
    rate = rng.gamma(3) / 0.7
    return {"rate": rate}, [(int(rng.poisson(rate * exposure)), exposure) for exposure in (0.5, 1.0)]


def gamma_poisson_pdf(rate):
    likelihood = prod(
        (rate * exposure) ** count * exp(-rate * exposure) for count, exposure in POISSON_POINTS
    )
    return rate**2 * exp(-0.7 * rate) * likelihood


gamma_poisson = Example(
    family="gamma_poisson",
    prior={"shape": 3, "rate": 0.7},
    point_strategy=st.tuples(st.integers(0, 10**15), st.floats(1e-100, 1e100)),
    build_raw_batch=build_poisson_batch,
    data=POISSON_POINTS,
    simulate=simulate_gamma_poisson,
    get_target_and_value=lambda point: (PredictionTarget(exposure=point[1]), point[0]),
    summary_batches=[{"events": 10, "exposure": 3.75}],
    integrands={"rate": (gamma_poisson_pdf, [0, 3, 40])},
    extreme_cases=[
        *EXTREME_GAMMA_PRIOR_CASES,
        ExtremeCase({"shape": 1e-6, "rate": 1e-6}, [{"events": 1e15, "exposure": 4e15}] * 20, {"rate": 0.25}),
        ExtremeCase({"shape": 1e-6, "rate": 1e-6}, [{"events": 0, "exposure": 1e100}], {"rate": 1e-106}),
        ExtremeCase("jeffreys", [{"values": [1e15] * 200, "exposures": [1e-100] * 200}], {"rate": 1e115}),
    ],
)

# normal_known_sd

NORMAL_VALUES = [1.0, 4.0, 7.0, 2.5, 2.5]


def simulate_normal(rng, mean, sd):
    return {"mean": mean, "variance": sd * sd, "sd": sd}, rng.normal(mean, sd, 3).tolist()


def normal_known_sd_pdf(mean):
    return normal_pdf_kernel(mean, -1, 3) * prod(normal_pdf_kernel(value, mean, 2) for value in NORMAL_VALUES)


normal_known_sd = Example(
    family="normal_known_sd",
    prior={"mean": -1, "sd": 3},
    known={"sd": 2},
    point_strategy=finite_floats,
    data=NORMAL_VALUES,
    simulate=lambda rng: simulate_normal(rng, rng.normal(-1, 3), 2),
    summary_batches=[{"n": 3, "mean": 4}, {"n": 2, "mean": 2.5}],
    integrands={"mean": (normal_known_sd_pdf, [-10, 3, 16])},
    extreme_cases=[
        ExtremeCase({"mean": 0, "sd": 1e-6}, [{"values": [4e12]}], {"mean": 1}),
        ExtremeCase({"mean": -1e100, "sd": 1e100}, [{"n": 1e15, "mean": 0.1}] * 20, {"mean": 0.1}),
        ExtremeCase("flat", [{"values": [1e100, 3e-100, -1e100]}], {"mean": 1e-100}),
    ],
)

# normal


def simulate_normal_inverse_gamma(rng, mean=2, kappa=0.5, shape=6, scale=9):
    sd = sqrt(scale / rng.gamma(shape))
    return simulate_normal(rng, rng.normal(mean, sd / sqrt(kappa)), sd)


def normal_joint_pdf(mean, variance):
    sd = sqrt(variance)
    prior = variance**-7 * exp(-9 / variance) * normal_pdf_kernel(mean, 2, sd / sqrt(0.5))
    return prior * prod(normal_pdf_kernel(value, mean, sd) for value in NORMAL_VALUES) * 1e12


def build_normal_integrands(joint_pdf):
    """Return the integrands of the mean, the variance and the sd, from `joint_pdf(mean, variance)`."""
    variance_breakpoints = [0.1, 5, 50, 5000]

    def mean_pdf(mean):
        return fp.quad(lambda variance: joint_pdf(mean, variance), variance_breakpoints)

    def variance_pdf(variance):
        sd = sqrt(variance)
        return fp.quad(lambda z: joint_pdf(3 + z * sd, variance), [-6, 0, 6]) * sd

    return {
        "mean": (mean_pdf, [-30, 3, 36]),
        "variance": (variance_pdf, variance_breakpoints),
        "sd": (lambda sd: variance_pdf(sd * sd) * 2 * sd, [0.3, 2, 7, 70]),
    }


normal = Example(
    family="normal",
    prior={"mean": 2, "kappa": 0.5, "shape": 6, "scale": 9},
    point_strategy=finite_floats,
    data=NORMAL_VALUES,
    simulate=simulate_normal_inverse_gamma,
    summary_batches=[{"n": 3, "mean": 4, "sd": 3}, {"n": 1, "mean": 2.5}, {"n": 1, "mean": 2.5, "sd": 0}],
    integrands=build_normal_integrands(normal_joint_pdf),
    extreme_cases=[
        *(
            ExtremeCase({"mean": 1, "kappa": kappa, "shape": shape, "scale": scale}, [], {})
            for kappa, shape, scale in product(EXTREME_MAGNITUDES, repeat=3)
        ),
        ExtremeCase(
            {"mean": 1e9, "kappa": 1e-6, "shape": 1e-6, "scale": 1e-6},
            [{"n": 1e15, "mean": 1e9, "sd": 1e-3}] * 20,
            {"mean": 1e9, "variance": 1e-6, "sd": 1e-3},
        ),
        ExtremeCase("jeffreys", [{"n": 1e15, "mean": 0, "sd": 1e100}], {"variance": 1e200, "sd": 1e100}),
        ExtremeCase(
            "jeffreys", [{"n": 1e15, "mean": 1e100, "sd": 1e-100}], {"variance": 1e-200, "sd": 1e-100}
        ),
    ],
)

# dirichlet_multinomial

CATEGORY_VALUES = ["a", "b", "a", "c", "a", "b"]
CLOSED_VOCABULARY_ALPHA = {"c": 2, "a": 1, "b": 3.5}
OPEN_VOCABULARY_ALPHA = {"a": 1.5, "b": 4, "c": 1.5}


def build_dirichlet_integrand(category, alpha):
    """Return the integrand of the probability of `category`, one of the three categories in `alpha`."""
    second_category, third_category = (name for name in alpha if name != category)

    def joint_pdf(x, y):
        probabilities = {category: x, second_category: y, third_category: max(1 - x - y, 0)}
        prior = prod(probabilities[name] ** (alpha[name] - 1) for name in alpha)
        return prior * prod(probabilities[value] for value in CATEGORY_VALUES)

    def marginal_pdf(x):
        return fp.quad(lambda y: joint_pdf(x, y) * 1e6, [0, 1 - x])

    return marginal_pdf, [0, 1]


def simulate_dirichlet_multinomial(rng, alpha):
    probabilities = rng.dirichlet(list(alpha.values()))
    return dict(zip(alpha, probabilities, strict=True)), rng.choice(list(alpha), 5, p=probabilities).tolist()


closed_vocabulary = Example(
    family="dirichlet_multinomial",
    prior={"alpha": CLOSED_VOCABULARY_ALPHA},
    point_strategy=st.sampled_from("abc"),
    data=CATEGORY_VALUES,
    simulate=lambda rng: simulate_dirichlet_multinomial(rng, CLOSED_VOCABULARY_ALPHA),
    get_target_and_value=get_category_target,
    summary_batches=[{"counts": Counter(CATEGORY_VALUES)}],
    integrands={
        category: build_dirichlet_integrand(category, CLOSED_VOCABULARY_ALPHA)
        for category in CLOSED_VOCABULARY_ALPHA
    },
    extreme_cases=[
        *(ExtremeCase({"alpha": {"a": a, "b": b}}, [], {}) for a, b in product(EXTREME_MAGNITUDES, repeat=2)),
        ExtremeCase({"alpha": {"a": 1e-6, "b": 1e-6}}, [{"counts": {"a": 1e15}}] * 10, {"a": 1, "b": 1e-22}),
    ],
)

open_vocabulary = Example(
    family="dirichlet_multinomial",
    prior={"alpha": {"b": 4}, "default_alpha": 1.5, "size": 3},
    point_strategy=st.sampled_from("abc"),
    data=CATEGORY_VALUES,
    simulate=lambda rng: simulate_dirichlet_multinomial(rng, OPEN_VOCABULARY_ALPHA),
    get_target_and_value=get_category_target,
    summary_batches=[{"counts": {"a": 3, "z": 0}}, {"counts": {"c": 1, "b": 2}}],
    integrands={category: build_dirichlet_integrand(category, OPEN_VOCABULARY_ALPHA) for category in "bac"},
    extreme_cases=[
        ExtremeCase({"alpha": {}, "default_alpha": 1e-6, "size": 1e15}, [{"counts": {"a": 1e9}}], {"a": 0.5}),
        ExtremeCase({"alpha": {}, "default_alpha": 1e-6, "size": 2}, [{"counts": {"a": 1e15}}], {"a": 1}),
    ],
)

# hypotheses

# The likelihood of each outcome under each hypothesis about a coin.
COIN_LIKELIHOODS = {
    "heads": {"fair": 0.5, "bent": 0.9, "trick": 1},
    "tails": {"fair": 0.5, "bent": 0.1, "trick": 0},
}
COIN_PRIOR = {"fair": 0.7, "trick": 0.1, "bent": 0.2}
COIN_OUTCOMES = ["heads", "heads", "tails", "heads"]


def simulate_hypotheses(rng):
    hypothesis = rng.choice(list(COIN_PRIOR), p=list(COIN_PRIOR.values()))
    outcomes = [
        "heads" if rng.random() < COIN_LIKELIHOODS["heads"][hypothesis] else "tails" for _ in range(4)
    ]
    return {"hypothesis": hypothesis}, outcomes


def compute_joint_probability(hypothesis):
    likelihood = prod(Fraction(COIN_LIKELIHOODS[outcome][hypothesis]) for outcome in COIN_OUTCOMES)
    return Fraction(COIN_PRIOR[hypothesis]) * likelihood


hypotheses = Example(
    family="hypotheses",
    prior={"probabilities": COIN_PRIOR},
    known={"likelihoods": COIN_LIKELIHOODS},
    point_strategy=st.sampled_from(["heads", "tails"]),
    data=COIN_OUTCOMES,
    simulate=simulate_hypotheses,
    get_target_and_value=get_category_target,
    summary_batches=[{"likelihoods": COIN_LIKELIHOODS[outcome]} for outcome in COIN_OUTCOMES],
    # The integral is a sum here, with one term for each hypothesis.
    integrands={hypothesis: compute_joint_probability(hypothesis) for hypothesis in COIN_PRIOR},
    extreme_cases=[
        ExtremeCase(
            {"probabilities": {"fair": 1e-6, "bent": 1 - 1e-6, "trick": 0}},
            [{"likelihoods": {"fair": 1e-300, "bent": 1e-300, "trick": 1e300}}] * 1000,
            {"fair": 1e-6, "trick": 0},
        ),
        ExtremeCase("flat", [{"values": ["heads"] * 100_000}], {"fair": 0, "trick": 1}),
        ExtremeCase(
            "flat", [{"values": ["heads"] * 100_000}, {"values": ["tails"]}], {"bent": 1, "trick": 0}
        ),
    ],
)

# gamma_exponential. A point is a duration and whether it is censored.

DURATION_POINTS = [(7.0, False), (32.0, True), (6.5, False)]


def build_duration_batch(points):
    return {
        "values": [duration for duration, _ in points],
        "censored": [is_censored for _, is_censored in points],
    }


def gamma_exponential_pdf(rate):
    likelihood = prod(
        (1 if is_censored else rate) * exp(-rate * duration) for duration, is_censored in DURATION_POINTS
    )
    return rate**4 * exp(-20 * rate) * likelihood * 1e10


def simulate_gamma_exponential(rng):
    rate = rng.gamma(5) / 20
    durations = rng.exponential(1 / rate, 4).tolist()
    censoring_time = 6.0
    points = [(min(duration, censoring_time), duration > censoring_time) for duration in durations]
    return {"rate": rate, "mean": 1 / rate}, points


gamma_exponential = Example(
    family="gamma_exponential",
    prior={"shape": 5, "rate": 20},
    point_strategy=st.tuples(st.floats(1e-100, 1e100), st.booleans()),
    build_raw_batch=build_duration_batch,
    data=DURATION_POINTS,
    simulate=simulate_gamma_exponential,
    get_target_and_value=lambda point: (PredictionTarget(), point[0]),
    summary_batches=[{"events": 2, "exposure": 45.5}],
    integrands={
        "rate": (gamma_exponential_pdf, [0, 0.1, 2]),
        "mean": (lambda mean: gamma_exponential_pdf(1 / mean) / mean**2, [0.5, 10, 100, 1e3, 1e5]),
    },
    extreme_cases=[
        *EXTREME_GAMMA_PRIOR_CASES,
        ExtremeCase("jeffreys", [{"events": 1e15, "exposure": 1e100}], {"rate": 1e-85, "mean": 1e85}),
    ],
)

# lognormal

LOGNORMAL_VALUES = [exp(value) for value in NORMAL_VALUES]


def simulate_lognormal(rng):
    normal_parameters, log_values = simulate_normal_inverse_gamma(rng)
    log_mean = normal_parameters["mean"]
    parameters = {"log_mean": log_mean, "log_sd": normal_parameters["sd"], "median": exp(log_mean)}
    parameters["mean"] = exp(log_mean + normal_parameters["variance"] / 2)
    return parameters, list(map(exp, log_values))


def lognormal_median_pdf(median):
    log_mean_pdf, _ = normal.integrands["mean"]
    return log_mean_pdf(log(median)) / median


def compute_log_of_mean_pdf(log_of_mean):
    """Return the density of log_mean + variance / 2 at each of `log_of_mean`, by the trapezoidal rule."""
    variance = np.exp(np.arange(-2, 7, 0.06))
    log_mean = np.asarray(log_of_mean)[..., None] - variance / 2
    squared_deviations = 0.5 * (log_mean - 2) ** 2 + sum((value - log_mean) ** 2 for value in NORMAL_VALUES)
    normalizers = variance ** (-7 - (1 + len(NORMAL_VALUES)) / 2)
    return (np.exp(-(9 + squared_deviations / 2) / variance) * normalizers * variance).sum(axis=-1) * 1e12


MEAN_BREAKPOINTS = [exp(x) for x in (*range(-12, 30, 3), *range(30, 120, 6))]

lognormal = Example(
    family="lognormal",
    prior=normal.prior,
    point_strategy=st.floats(1e-100, 1e100),
    data=LOGNORMAL_VALUES,
    simulate=simulate_lognormal,
    summary_batches=[{"values": LOGNORMAL_VALUES[:2]}, {"values": LOGNORMAL_VALUES[2:]}],
    integrands={
        "log_mean": normal.integrands["mean"],
        "log_sd": normal.integrands["sd"],
        "median": (lognormal_median_pdf, [exp(x) for x in range(-30, 37, 3)]),
        "mean": (lambda mean: compute_log_of_mean_pdf(log(mean)) / mean, MEAN_BREAKPOINTS),
    },
    extreme_cases=[
        ExtremeCase("jeffreys", [{"values": [1e-100, 1e100] * 500 + [exp(1001e-3)]}], {"log_mean": 1e-3})
    ],
)

# delta_lognormal

ZERO_COUNT = 3
DELTA_LOGNORMAL_VALUES = [*LOGNORMAL_VALUES, *[0.0] * ZERO_COUNT]


def nonzero_probability_pdf(p):
    return p**3 * (1 - p) ** 5 * p ** len(LOGNORMAL_VALUES) * (1 - p) ** ZERO_COUNT * 1e4


def delta_lognormal_mean_pdf(mean):
    shares = 1 / (1 + np.exp(np.arange(-4.5, 4.6, 0.25)))
    share_weights = nonzero_probability_pdf(shares) * shares * (1 - shares)
    return share_weights @ compute_log_of_mean_pdf(np.log(mean / shares)) / mean


def simulate_delta_lognormal(rng):
    parameters, values = simulate_lognormal(rng)
    share = rng.beta(4, 6)
    parameters |= {"nonzero_probability": share, "mean": share * parameters["mean"]}
    return parameters, [value if rng.random() < share else 0.0 for value in values]


delta_lognormal = Example(
    family="delta_lognormal",
    prior={"alpha": 4, "beta": 6, **normal.prior},
    point_strategy=st.just(0.0) | st.floats(1e-100, 1e100),
    data=DELTA_LOGNORMAL_VALUES,
    simulate=simulate_delta_lognormal,
    summary_batches=[{"values": [0] * ZERO_COUNT}, {"values": LOGNORMAL_VALUES}],
    integrands={
        "mean": (delta_lognormal_mean_pdf, MEAN_BREAKPOINTS),
        "nonzero_probability": (nonzero_probability_pdf, [0, 1]),
        "log_mean": normal.integrands["mean"],
        "log_sd": normal.integrands["sd"],
    },
    extreme_cases=[
        ExtremeCase(
            "jeffreys", [{"values": [0] * 100_000 + [2, 3, 5] * 5}], {"nonzero_probability": 15.5 / 100_016}
        ),
        ExtremeCase("flat", [{"values": [1e-100, 1e-99, 0] * 500}], {"log_mean": -99.5 * log(10)}),
        ExtremeCase("flat", [{"values": [1e-100, 1e100, 0] * 500}], {"nonzero_probability": 1001 / 1502}),
    ],
)

# negative_binomial. A point is the number of failures before the third success.

FAILURE_COUNTS = [4, 0, 9, 2]


def simulate_negative_binomial(rng):
    p = rng.beta(4, 6.5)
    return {"p": p}, rng.negative_binomial(3, p, 2).tolist()


def negative_binomial_pdf(p):
    return p**3 * (1 - p) ** 5.5 * prod(p**3 * (1 - p) ** failures for failures in FAILURE_COUNTS) * 1e12


negative_binomial = Example(
    family="negative_binomial",
    prior={"alpha": 4, "beta": 6.5},
    known={"successes": 3},
    point_strategy=st.integers(0, 10**15),
    data=FAILURE_COUNTS,
    simulate=simulate_negative_binomial,
    summary_batches=[{"values": [15, 0]}, {"values": [0, 0]}],
    integrands={"p": (negative_binomial_pdf, [0, 0.4, 1])},
    extreme_cases=[
        ExtremeCase(
            {"alpha": 1e-6, "beta": 1e-6}, [{"values": [0] * 1000}], {"p": 3000.000001 / 3000.000002}
        ),
        ExtremeCase("jeffreys", [{"values": [1e15] * 200}], {"p": 3e-15}),
    ],
)

# weibull_known_shape. A point is a duration and whether it is censored.

WEIBULL_SHAPE = 1.5


def weibull_rate_pdf(rate):
    likelihood = prod(
        (1 if is_censored else rate) * exp(-rate * duration**WEIBULL_SHAPE)
        for duration, is_censored in DURATION_POINTS
    )
    return rate**4 * exp(-100 * rate) * likelihood * 1e16


def build_weibull_integrand(cumulative_hazard):
    """Return the integrand of the duration at which the cumulative hazard is `cumulative_hazard`."""

    def duration_pdf(duration):
        rate = cumulative_hazard / duration**WEIBULL_SHAPE
        return weibull_rate_pdf(rate) * rate / duration

    return duration_pdf, [0.5, 10, 30, 100, 1e3, 1e4]


def simulate_weibull(rng):
    rate = rng.gamma(5) / 100
    scale = rate ** (-1 / WEIBULL_SHAPE)
    durations = (scale * rng.weibull(WEIBULL_SHAPE, 4)).tolist()
    parameters = {"rate": rate, "scale": scale, "median": weibull_min.median(WEIBULL_SHAPE, scale=scale)}
    return parameters, [(min(duration, 9.0), duration > 9) for duration in durations]


weibull_known_shape = Example(
    family="weibull_known_shape",
    prior={"shape": 5, "rate": 100},
    known={"shape": WEIBULL_SHAPE},
    point_strategy=st.tuples(st.just(0.0) | st.floats(1e-66, 1e66), st.booleans()),
    build_raw_batch=build_duration_batch,
    data=DURATION_POINTS,
    simulate=simulate_weibull,
    get_target_and_value=gamma_exponential.get_target_and_value,
    summary_batches=[{"values": [6.5, 7]}, {"values": [32], "censored": [True]}],
    integrands={
        "rate": (weibull_rate_pdf, [0, 0.03, 0.5]),
        "scale": build_weibull_integrand(1),
        "median": build_weibull_integrand(log(2)),
    },
    extreme_cases=[
        ExtremeCase({"shape": 1e-6, "rate": 1e15}, [], {}),
        ExtremeCase({"shape": 1e15, "rate": 1e99}, [{"values": [1e56]}], {"rate": 1e-84, "scale": 1e56}),
        ExtremeCase("jeffreys", [{"values": [1e-66] * 200}], {"rate": 1e99}),
    ],
)

# pareto

PARETO_VALUES = [3.0, 2.0, 11.5, 2.25]


def simulate_pareto(rng):
    tail_index = rng.gamma(6) / 3
    return {"tail_index": tail_index}, (2 * (1 + rng.pareto(tail_index, 3))).tolist()


def tail_index_pdf(index):
    return index**5 * exp(-3 * index) * prod(index * (2 / value) ** index for value in PARETO_VALUES)


pareto = Example(
    family="pareto",
    prior={"shape": 6, "rate": 3},
    known={"minimum": 2},
    point_strategy=st.floats(2, 1e100),
    data=PARETO_VALUES,
    simulate=simulate_pareto,
    summary_batches=[{"values": PARETO_VALUES[:1]}, {"values": PARETO_VALUES[1:]}],
    integrands={"tail_index": (tail_index_pdf, [0, 2, 20])},
    extreme_cases=[
        ExtremeCase("jeffreys", [{"values": [2 + 2**-50] * 200}], {"tail_index": 2**51}),
        ExtremeCase("jeffreys", [{"values": [2e99] * 200}], {"tail_index": 1 / (99 * log(10))}),
    ],
)

# normal_known_mean


def simulate_normal_known_mean(rng):
    return simulate_normal(rng, 3, sqrt(9 / rng.gamma(6)))


def known_mean_variance_pdf(variance):
    likelihood = prod(normal_pdf_kernel(value, 3, sqrt(variance)) for value in NORMAL_VALUES)
    return variance**-7 * exp(-9 / variance) * likelihood * 1e12


normal_known_mean = Example(
    family="normal_known_mean",
    prior={"shape": 6, "scale": 9},
    known={"mean": 3},
    point_strategy=finite_floats,
    data=NORMAL_VALUES,
    simulate=simulate_normal_known_mean,
    summary_batches=[{"values": [6 - value]} for value in NORMAL_VALUES],
    integrands={
        "variance": (known_mean_variance_pdf, [0.1, 5, 50, 5000]),
        "sd": (lambda sd: known_mean_variance_pdf(sd * sd) * 2 * sd, [0.3, 2, 7, 70]),
    },
    extreme_cases=[
        ExtremeCase("jeffreys", [{"values": [3 + 2**-50] * 4}], {"variance": 2**-99}),
        ExtremeCase("jeffreys", [{"values": [1e100, -1e100] * 2}], {"variance": 2e200}),
    ],
)

# linear_regression. A point is a row of features and its response.

ONE_FEATURE_POINTS = [((1.0,), 2.5), ((2.0,), 3.0), ((-0.5,), 0.0), ((3.0,), 7.0)]
NOISE_VARIANCE_BREAKPOINTS = [0.05, 2, 20, 2000]


def build_regression_batch(points):
    return {"x": [list(x) for x, _ in points], "y": [y for _, y in points]}


def sample_responses(rng, coefficients, sd, points):
    """Return `points` with their responses replaced by samples from the regression model."""
    return [(x, float(rng.normal(np.dot(x, coefficients), sd))) for x, _ in points]


def regression_joint_pdf(slope, variance):
    sd = sqrt(variance)
    prior = variance**-7 * exp(-9 / variance) * normal_pdf_kernel(slope, 1, sd / sqrt(0.5))
    return prior * prod(normal_pdf_kernel(y, slope * x, sd) for (x,), y in ONE_FEATURE_POINTS) * 1e9


def slope_pdf(slope):
    return fp.quad(lambda variance: regression_joint_pdf(slope, variance), NOISE_VARIANCE_BREAKPOINTS)


def noise_variance_pdf(variance):
    sd = sqrt(variance)
    return fp.quad(lambda z: regression_joint_pdf(2 + z * sd, variance), [-4, 0, 4]) * sd


def simulate_regression(rng):
    parameters, _ = simulate_normal_inverse_gamma(rng, mean=1)
    points = sample_responses(rng, [parameters["mean"]], parameters["sd"], ONE_FEATURE_POINTS)
    return {"dose": parameters["mean"], "noise_variance": parameters["variance"]}, points


regression = Example(
    family="linear_regression",
    prior={"mean": [1], "precision": 0.5, "shape": 6, "scale": 9},
    known={"features": ["dose"]},
    point_strategy=st.tuples(st.tuples(finite_floats), finite_floats),
    build_raw_batch=build_regression_batch,
    data=ONE_FEATURE_POINTS,
    simulate=simulate_regression,
    get_target_and_value=lambda point: (PredictionTarget(x=list(point[0])), point[1]),
    summary_batches=[
        build_regression_batch(ONE_FEATURE_POINTS[:1]),
        build_regression_batch(ONE_FEATURE_POINTS[1:]),
    ],
    integrands={
        "dose": (slope_pdf, [-15, 2, 19]),
        "noise_variance": (noise_variance_pdf, NOISE_VARIANCE_BREAKPOINTS),
    },
    extreme_cases=[
        ExtremeCase(
            "jeffreys", [{"x": [[1e-100]] * 4, "y": [1, 3, 1, 3]}], {"dose": 2e100, "noise_variance": 4}
        ),
        ExtremeCase(
            "jeffreys", [{"x": [[1]] * 4, "y": [1e15, 1e15 + 2] * 2}], {"dose": 1e15 + 1, "noise_variance": 4}
        ),
    ],
)

TWO_FEATURE_POINTS = [((1.0, 0.0), 1.0), ((1.0, 2.0), 2.5), ((1.0, 3.0), 5.0)]
PRIOR_PRECISION = [[2, 0.5], [0.5, 1]]


def known_sd_joint_pdf(a, b):
    prior = exp(-(2 * (a - 1) ** 2 + (a - 1) * b + b * b) / 2)
    return prior * prod(normal_pdf_kernel(y, a + b * x, 1.5) for (_, x), y in TWO_FEATURE_POINTS)


def simulate_regression_known_sd(rng):
    coefficients = rng.multivariate_normal([1, 0], np.linalg.inv(PRIOR_PRECISION))
    points = sample_responses(rng, coefficients, 1.5, TWO_FEATURE_POINTS)
    return dict(zip("ab", coefficients, strict=True)), points


regression_known_sd = Example(
    family="linear_regression",
    prior={"mean": [1, 0], "precision": PRIOR_PRECISION},
    known={"features": ["a", "b"], "sd": 1.5},
    point_strategy=st.tuples(st.tuples(finite_floats, finite_floats), finite_floats),
    build_raw_batch=build_regression_batch,
    data=TWO_FEATURE_POINTS,
    simulate=simulate_regression_known_sd,
    get_target_and_value=regression.get_target_and_value,
    summary_batches=[build_regression_batch([point]) for point in TWO_FEATURE_POINTS],
    integrands={
        "a": (lambda a: fp.quad(lambda b: known_sd_joint_pdf(a, b), [-6, 1, 8]), [-5, 1, 7]),
        "b": (lambda b: fp.quad(lambda a: known_sd_joint_pdf(a, b), [-7, 1, 9]), [-4, 1, 6]),
    },
    # The features are collinear: only a prior 200 orders of magnitude weaker than the data identifies them.
    extreme_cases=[
        ExtremeCase(
            {"mean": [0, 0], "precision": 1}, [{"x": [[1e100, 1e100]], "y": [1e100]}], {"a": 0.5, "b": 0.5}
        )
    ],
)

# multivariate_normal

BIVARIATE_ROWS = [[1.0, 2.0], [2.5, 2.0], [4.0, 6.0]]
PRIOR_SCALE = [[4, 1], [1, 3]]


def bivariate_joint_pdf(u, v):
    """Return the density of the means `u` and `v`, with the covariance integrated out.

    The integral is the normalizing constant of an inverse Wishart distribution: a power of the determinant of
    its scale matrix, [[a, b], [b, d]].
    """
    (a, b), (_, d) = PRIOR_SCALE
    # The prior mean acts as a row with the weight kappa.
    weighted_rows = [(2, (1, 0)), *((1, row) for row in BIVARIATE_ROWS)]
    for weight, (x, y) in weighted_rows:
        a += weight * (x - u) ** 2
        b += weight * (x - u) * (y - v)
        d += weight * (y - v) ** 2
    return ((a * d - b * b) / 100) ** (-(12 + len(BIVARIATE_ROWS) + 1) / 2)


# The inner integrals follow the regression line of one mean on the other, where the density is concentrated.
def first_mean_pdf(u):
    return fp.quad(lambda v: bivariate_joint_pdf(u, v + 1.3 * (u - 1.9)), [-40, 2, 44])


def second_mean_pdf(v):
    return fp.quad(lambda u: bivariate_joint_pdf(u + 0.4 * (v - 2), v), [-30, 2, 34])


def simulate_multivariate_normal(rng):
    covariance = invwishart.rvs(12, PRIOR_SCALE, random_state=rng)
    means = rng.multivariate_normal([1, 0], covariance / 2)
    return dict(zip("uv", means, strict=True)), rng.multivariate_normal(means, covariance, 3).tolist()


multivariate_normal = Example(
    family="multivariate_normal",
    prior={"mean": [1, 0], "kappa": 2, "df": 12, "scale": PRIOR_SCALE},
    known={"dimensions": ["u", "v"]},
    point_strategy=st.lists(finite_floats, min_size=2, max_size=2),
    data=BIVARIATE_ROWS,
    simulate=simulate_multivariate_normal,
    get_target_and_value=lambda point: (PredictionTarget(parameter="u"), point[0]),
    summary_batches=[{"values": [row]} for row in BIVARIATE_ROWS],
    integrands={"u": (first_mean_pdf, [-20, 2, 24]), "v": (second_mean_pdf, [-30, 2, 34])},
    extreme_cases=[
        ExtremeCase(
            "jeffreys",
            [{"values": [[1e15, 1e-100], [1e15 + 2, 1e-100], [1e15 + 1, 4e-100]] * 2}],
            {"v": 2e-100},
        )
    ],
)

# Mixture priors


def simulate_beta_mixture(rng):
    p = rng.beta(3, 9) if rng.random() < 0.75 else rng.random()
    return simulate_bernoulli(rng, p)


def beta_mixture_pdf(p):
    prior = 0.75 * 495 * p**2 * (1 - p) ** 8 + 0.25  # 495 is 1 / B(3, 9)
    return prior * p**3 * (1 - p) ** 4


beta_mixture = replace(
    beta_binomial,
    prior={"mixture": [{"weight": 0.75, "alpha": 3, "beta": 9}, {"weight": 0.25, "alpha": 1, "beta": 1}]},
    simulate=simulate_beta_mixture,
    integrands={"p": (beta_mixture_pdf, [0, 1])},
    extreme_cases=[
        ExtremeCase(
            {
                "mixture": [
                    {"weight": 0.5, "alpha": 1e15, "beta": 1e15},
                    {"weight": 0.5, "alpha": 1e-6, "beta": 1e-6},
                ]
            },
            [{"successes": 25e13, "trials": 1e15}],
            {"p": 0.25},
        )
    ],
)


def simulate_normal_mixture(rng):
    if rng.random() < 0.5:
        return simulate_normal_inverse_gamma(rng, mean=4, kappa=3, shape=8, scale=30)
    return simulate_normal_inverse_gamma(rng)


def normal_mixture_joint_pdf(mean, variance):
    def component_pdf(prior_mean, kappa, shape, scale):
        inverse_gamma = scale**shape / fp.gamma(shape) * variance ** (-shape - 1) * exp(-scale / variance)
        return inverse_gamma * normal_pdf_kernel(mean, prior_mean, sqrt(variance / kappa))

    prior = 0.5 * component_pdf(2, 0.5, 6, 9) + 0.5 * component_pdf(4, 3, 8, 30)
    return prior * prod(normal_pdf_kernel(value, mean, sqrt(variance)) for value in NORMAL_VALUES) * 1e6


normal_mixture = replace(
    normal,
    prior={
        "mixture": [
            {"weight": 0.5, **normal.prior},
            {"weight": 0.5, "mean": 4, "kappa": 3, "shape": 8, "scale": 30},
        ]
    },
    simulate=simulate_normal_mixture,
    integrands=build_normal_integrands(normal_mixture_joint_pdf),
    extreme_cases=[
        ExtremeCase(
            {"mixture": [{"weight": 0.5, **normal.prior, "kappa": kappa} for kappa in (1e-6, 1e15)]},
            [{"n": 1e15, "mean": 1e9, "sd": 1}],
            {"mean": 1e9},
        )
    ],
)

EXAMPLES = {name: value for name, value in globals().items() if isinstance(value, Example)}
