"""Measure the error rates and the power of an experiment's decision, and check trial designs, by simulation.

Run it as `python -m benchmarks.decisions [EXPERIMENTS]`. It exits with 1 if a target is missed.
"""

import sys

from beliefdb.questions.trial_schemas import Criterion, DesignRequest
from beliefdb.questions.trials import evaluate_design
from tests.support.experiment_simulation import (
    BASKETS,
    LEVEL,
    measure_equivalence_rate,
    measure_winner_rate,
    sample_conversions,
    sample_different_baskets,
    sample_events,
    sample_family,
    sample_lognormal,
    sample_normal,
    sample_revenue,
    simulate_arms,
)
from tests.support.trial_simulation import simulate_design

DEFAULT_EXPERIMENT_COUNT = 1500
MIN_POWER = 0.9
# The units that each arm gains before a look, as multiples of a scenario's size.
ALLOCATIONS = {"2 arms": [1, 1], "5 arms": [1] * 5, "2 arms, 1:9": [1, 9]}
LOOK_COUNTS = (14, 100)
# A scenario is a sampler and its size.
EQUAL_ARM_SCENARIOS = {
    "conversions, 4% of 2,000": (sample_conversions(0.04), 2000),
    "conversions, 0.1% of 500": (sample_conversions(0.001), 500),
    "conversions, 50% of 10": (sample_conversions(0.5), 10),
    "events, 3 a look": (sample_events(0.03), 100),
    **{f"delta_lognormal, 2% of 400, {name}": (sample_revenue(name, 0.02), 400) for name in BASKETS},
    **{f"lognormal mean, 8 values, {name}": (sample_lognormal(name), 8) for name in BASKETS},
    **{f"normal, 8 values, {name}": (sample_normal(name), 8) for name in BASKETS},
}
# Each has the constants and the parameter of a family, and a function that samples values from its model.
OTHER_FAMILIES = {
    "gamma_exponential": (None, "mean", lambda rng, count: rng.exponential(3, count)),
    "lognormal": (None, "median", BASKETS["lognormal, log sd 2"]),
    "negative_binomial": ({"successes": 1}, "p", lambda rng, count: rng.geometric(0.1, count) - 1.0),
    "weibull_known_shape": ({"shape": 0.5}, "scale", lambda rng, count: rng.weibull(0.5, count)),
    "pareto": ({"minimum": 10}, "tail_index", BASKETS["Pareto, index 1.2"]),
    "normal_known_mean": ({"mean": 0}, "variance", lambda rng, count: rng.normal(0, 2, count)),
}
# The arms of each scenario differ by exactly its margin.
MARGIN_SCENARIOS = {
    "conversions, 4% and 5% of 2,000": (sample_conversions([0.05, 0.04]), 2000, {"difference": 0.01}),
    "conversions, 0.1% and 0.3% of 500": (sample_conversions([0.003, 0.001]), 500, {"difference": 0.002}),
    "events, 3 and 6 a look": (sample_events([0.06, 0.03]), 100, {"ratio": 2}),
    **{
        f"delta_lognormal, 2% of 400, {name}": (sample_revenue(name, 0.02, [1.5, 1]), 400, {"ratio": 1.5})
        for name in BASKETS
    },
    **{
        f"lognormal mean, 8 values, {name}": (sample_lognormal(name, [1.5, 1]), 8, {"ratio": 1.5})
        for name in BASKETS
    },
}


def run_benchmark(experiment_count=DEFAULT_EXPERIMENT_COUNT):
    """Print every table, and return whether all targets are met."""
    error_rates = print_false_winner_rates(experiment_count) + print_false_equivalence_rates(experiment_count)
    error_rates += print_other_family_rates(experiment_count // 5)
    print_different_basket_rates(experiment_count)
    power = print_power(experiment_count)
    max_z_score = print_designs(100 * experiment_count)
    return max(error_rates) <= 1 - LEVEL and power >= MIN_POWER and max_z_score < 4


def print_false_winner_rates(experiment_count):
    """Print and return how often equal arms ever have a winner."""
    print_header("A winner among equal arms, in 14 / 100 looks", *ALLOCATIONS)
    all_rates = []
    for name, (sampler, size) in EQUAL_ARM_SCENARIOS.items():
        cells = []
        for shares in ALLOCATIONS.values():
            sizes = [size * share for share in shares]
            rates = [
                measure_winner_rate(simulate_arms(sampler, sizes, look_count, experiment_count))
                for look_count in LOOK_COUNTS
            ]
            cells.append(" / ".join(f"{rate:.1%}" for rate in rates))
            all_rates += rates
        print_row(name, *cells)
    return all_rates


def print_other_family_rates(experiment_count):
    """Print and return how often two equal arms of each other family have a winner."""
    print_header("A winner among equal arms, in 30 looks of 20 values", "2 arms")
    rates = []
    for name, (known, parameter, sample_values) in OTHER_FAMILIES.items():
        sampler = sample_family(name, known, parameter, sample_values)
        rates.append(measure_winner_rate(simulate_arms(sampler, [20, 20], 30, experiment_count)))
        print_row(f"{name}, {parameter}", f"{rates[-1]:.1%}")
    return rates


def print_false_equivalence_rates(experiment_count):
    """Print and return how often arms that differ by the margin are ever called equivalent."""
    print_header("Equivalent at the margin, in 100 looks", "2 arms", "2 arms, 1:9")
    all_rates = []
    for name, (sampler, size, margin) in MARGIN_SCENARIOS.items():
        rates = [
            measure_equivalence_rate(simulate_arms(sampler, sizes, 100, experiment_count), **margin)
            for sizes in ([size, size], [size, 9 * size])
        ]
        print_row(name, *(f"{rate:.1%}" for rate in rates))
        all_rates += rates
    return all_rates


def print_different_basket_rates(experiment_count):
    """Print how often arms with one mean revenue and different tails have a winner. This has no target."""
    purchase_counts = (8, 80)
    print_header(
        "A winner against log sd 1 with the same mean, in 100 looks",
        *(f"{count} purchases a look" for count in purchase_counts),
    )
    light_basket, *other_baskets = BASKETS
    for name in other_baskets:
        sampler = sample_different_baskets([light_basket, name], 0.02)
        rates = [
            measure_winner_rate(simulate_arms(sampler, [50 * count] * 2, 100, experiment_count))
            for count in purchase_counts
        ]
        print_row(name, *(f"{rate:.1%}" for rate in rates))


def print_power(experiment_count):
    """Print how often a true result is found within 14 looks, and return the rate for 4% against 4.8%."""

    def simulate_looks(sampler, arm_count=2):
        return simulate_arms(sampler, [2000] * arm_count, 14, experiment_count)

    power = measure_winner_rate(simulate_looks(sample_conversions([0.04, 0.048])), 1)
    rates = {
        "4.8% beats 4%": power,
        "4.8% beats two arms of 4%": measure_winner_rate(
            simulate_looks(sample_conversions([0.048, 0.04, 0.04]), 3), 0
        ),
        "revenue from 4% is 30% higher, log sd 1": measure_winner_rate(
            simulate_looks(sample_revenue("lognormal, log sd 1", 0.04, [1, 1.3])), 1
        ),
        "two arms of 4% are within 1 point": measure_equivalence_rate(
            simulate_looks(sample_conversions(0.04)), difference=0.01
        ),
    }
    print_header("Found in 14 looks of 2,000 units an arm", "rate")
    for name, rate in rates.items():
        print_row(name, f"{rate:.1%}")
    return power


def print_designs(trial_count):
    """Print exact and simulated type I errors, and return the largest z-score of their differences."""
    print_header("Type I error of 40 patients, success at P(p > 0.2) > 0.95", "exact", "simulated")
    z_scores = []
    for look_count in (1, 4, 40):
        looks = [40 / look_count * (index + 1) for index in range(look_count)]
        design = DesignRequest("beta_binomial", "flat", looks, Criterion(above=0.2), true_values=[0.2])
        exact = evaluate_design(design).results[0].success_probability
        simulated, _, _ = simulate_design(design, 0.2, trial_count)
        print_row(f"looks: {look_count}", f"{exact:.4f}", f"{simulated:.4f}")
        z_scores.append(abs(simulated - exact) / (exact * (1 - exact) / trial_count) ** 0.5)
    return max(z_scores)


def print_header(*titles):
    """Print the head of a Markdown table."""
    print()
    print_row(*titles)
    print_row("---", *["---:"] * (len(titles) - 1))


def print_row(*cells):
    """Print one row of a Markdown table."""
    print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    sys.exit(
        not run_benchmark(experiment_count=int(sys.argv[1]) if sys.argv[1:] else DEFAULT_EXPERIMENT_COUNT)
    )
