"""Measure the calibration of rankings in seeded simulations, and the time to rank many units.

Run it as `python -m benchmarks.ranking_calibration [SIMULATIONS]`.
"""

import sys
import time

import numpy as np

from beliefdb.questions.ranking import rank_beliefs
from tests.support.ranking_simulation import (
    FAMILY_NAMES,
    HOSPITAL_PRIOR,
    OUTLIER_RATE,
    PEER_RATE,
    measure_calibration,
    sample_population,
    simulate_snapshots,
)

DEFAULT_SIMULATION_COUNT = 400


def run_benchmark(database_url=None, simulation_count=DEFAULT_SIMULATION_COUNT):
    """Print the calibration in each scenario and the time of a large ranking. No database is needed."""
    print(f"{'scenario':<44}{'found':>8}{'false alarm':>13}{'coverage':>10}{'rank coverage':>15}")
    for label, family_name, sample_parameters, outlier_count in list_scenarios():
        shares = measure_calibration(family_name, sample_parameters, outlier_count, simulation_count)
        cells = ["-" if share is None else f"{share:.1%}" for share in shares]
        print(f"{label:<44}{cells[0]:>8}{cells[1]:>13}{cells[2]:>10}{cells[3]:>15}", flush=True)
    for family_name in FAMILY_NAMES:
        timings = [
            f"{count:,} units with spread {spread} in {measure_cpu_seconds(family_name, count, spread):.2f} s"
            for count, spread in ((1000, 0), (1000, 0.3), (10_000, 0.3))
        ]
        print(f"{family_name}: {', '.join(timings)}", flush=True)


def list_scenarios():
    """Return each scenario's label, family, sampler of the true parameters and number of outliers."""

    def create_outlier_sampler(unit_count, outlier_count):
        return lambda rng: rng.permutation(
            np.where(np.arange(unit_count) < outlier_count, OUTLIER_RATE, PEER_RATE)
        )

    scenarios = [
        ("12 hospitals at 7.6%", "beta_binomial", create_outlier_sampler(12, 0), 0),
        ("12 hospitals, one at 30%", "beta_binomial", create_outlier_sampler(12, 1), 1),
        ("20 hospitals, two at 30%", "beta_binomial", create_outlier_sampler(20, 2), 2),
        ("12 hospitals from their prior", "beta_binomial", lambda rng: rng.beta(*HOSPITAL_PRIOR, 12), 0),
        (
            "12 hospitals from their prior, one at 30%",
            "beta_binomial",
            lambda rng: rng.permutation([OUTLIER_RATE, *rng.beta(*HOSPITAL_PRIOR, 11)]),
            1,
        ),
        ("3 hospitals from their prior", "beta_binomial", lambda rng: rng.beta(*HOSPITAL_PRIOR, 3), 0),
    ]
    for name in FAMILY_NAMES[1:]:
        scenarios.append(
            (f"12 units of {name}", name, lambda rng, name=name: sample_population(name, 12, 0.3, rng), 0)
        )
    return scenarios


def measure_cpu_seconds(family_name, unit_count, spread):
    """Return the CPU time of ranking `unit_count` units that are already loaded."""
    rng = np.random.default_rng(1)
    snapshots = simulate_snapshots(family_name, sample_population(family_name, unit_count, spread, rng), rng)
    start = time.process_time()
    rank_beliefs(snapshots, "min", 0.95)
    return time.process_time() - start


if __name__ == "__main__":
    run_benchmark(simulation_count=int(sys.argv[1]) if sys.argv[1:] else DEFAULT_SIMULATION_COUNT)
