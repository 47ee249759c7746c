"""Simulate units with known parameters, and measure how well their rankings are calibrated."""

from datetime import UTC, datetime
from types import SimpleNamespace

import numpy as np
from scipy.special import expit, logit

from beliefdb.ledger.read.views import BeliefSnapshot
from beliefdb.questions.ranking import rank_beliefs
from beliefdb.stats.families.model import define_model

# The numbers of operations of the 12 surgical hospitals.
HOSPITAL_SIZES = np.array([47, 148, 119, 810, 211, 196, 148, 215, 207, 97, 256, 360])
PEER_RATE = 0.076
OUTLIER_RATE = 0.3
# The prior that fits the 12 hospitals best.
HOSPITAL_PRIOR = (8.253, 99.64)
FAMILY_NAMES = [
    "beta_binomial",
    "gamma_poisson",
    "gamma_exponential",
    "normal_known_sd",
    "normal",
    "lognormal",
]
RECORDED_AT = datetime(2027, 1, 1, tzinfo=UTC)


def sample_population(family_name, unit_count, spread, rng):
    """Return true parameters whose standard deviation on the unconstrained scale is `spread`."""
    offsets = rng.normal(0, spread, unit_count)
    if family_name == "beta_binomial":
        return expit(logit(PEER_RATE) + offsets)
    if family_name.startswith("gamma"):
        return PEER_RATE * np.exp(offsets)
    return offsets


def sample_batch(family_name, parameter, size, rng):
    """Return the batch of a unit. In every family, its information is about that of `size` operations."""
    value_count = round(size * PEER_RATE)
    match family_name:
        case "beta_binomial":
            return {"successes": int(rng.binomial(size, parameter)), "trials": size}
        case "gamma_poisson":
            return {"events": int(rng.poisson(size * parameter)), "exposure": size}
        case "gamma_exponential":
            return {"values": rng.exponential(1 / parameter, value_count).tolist()}
        case "lognormal":
            return {"values": rng.lognormal(parameter, 1, value_count).tolist()}
        case _:
            return {"values": rng.normal(parameter, 1, value_count).tolist()}


def simulate_snapshots(family_name, parameters, rng):
    """Return a snapshot for each of the true `parameters`, named by its index."""
    model = define_model(family_name, {"sd": 1} if family_name == "normal_known_sd" else None, "flat")
    sizes = np.resize(HOSPITAL_SIZES, len(parameters)).tolist()
    snapshots = []
    for index, (parameter, size) in enumerate(zip(parameters, sizes, strict=True)):
        batch = model.family.batch_type(**sample_batch(family_name, parameter, size, rng))
        totals = model.family.summarize_batch(batch)
        head = SimpleNamespace(
            name=str(index),
            version=1,
            hash="",
            recorded_at=RECORDED_AT,
            model=model,
            totals=totals,
            metadata=SimpleNamespace(display={}),
        )
        snapshots.append(BeliefSnapshot(head))
    return snapshots


def measure_calibration(family_name, sample_parameters, outlier_count, simulation_count):
    """Return four shares, or None for one that does not apply.

    They are the simulations in which every outlier is flagged, those in which any other unit is, the 95%
    intervals that contain the true parameter, and the rank intervals that contain the true rank.
    """
    rng = np.random.default_rng(1)
    found, false_alarms, covered, rank_covered = [], [], [], []
    for _ in range(simulation_count):
        parameters = sample_parameters(rng)
        ranking = rank_beliefs(simulate_snapshots(family_name, parameters, rng), "min", 0.95)
        units = sorted(ranking.units, key=lambda unit: int(unit.name))
        is_flagged = np.array([unit.unusual for unit in units])
        is_outlier = parameters == OUTLIER_RATE
        if outlier_count:
            found.append(is_flagged[is_outlier].all())
        false_alarms.append(is_flagged[~is_outlier].any())
        lows, highs = np.transpose([unit.estimates[ranking.parameter].interval for unit in units])
        covered.extend((lows <= parameters) & (parameters <= highs))
        if len(set(parameters)) == len(parameters):
            true_ranks = parameters.argsort().argsort() + 1
            lows, highs = np.transpose([unit.rank_interval for unit in units])
            rank_covered.extend((lows <= true_ranks) & (true_ranks <= highs))
    return [
        np.mean(outcomes) if outcomes else None for outcomes in (found, false_alarms, covered, rank_covered)
    ]
