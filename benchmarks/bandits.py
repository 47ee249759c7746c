"""Compare the regret of a contextual bandit with that of bayesianbandits: python -m benchmarks.bandits."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from bayesianbandits import Arm, ContextualAgent, NormalInverseGammaRegressor, ThompsonSampling

from beliefdb import Client

ARM_COUNT = 5
FEATURE_COUNT = 5
ROUND_COUNT = 200
DEFAULT_PROBLEM_COUNT = 100
# Both libraries get this prior.
PRIOR = {"mean": [0] * FEATURE_COUNT, "precision": 1, "shape": 2, "scale": 2}


class LedgerBandit:
    """Run a bandit whose arms are regressions in a ledger."""

    def __init__(self, client, seed):
        self._client = client
        self._rng = np.random.default_rng([seed, 1])
        self._names = [f"problem-{seed}:{index}" for index in range(ARM_COUNT)]
        known = {"features": [f"x{index}" for index in range(FEATURE_COUNT)]}
        for name in self._names:
            client.create(name, "linear_regression", PRIOR, known=known)

    def choose_arm(self, x):
        (name,) = self._client.choose(self._names, x=x, seed=int(self._rng.integers(2**53))).choices
        return self._names.index(name)

    def observe_reward(self, arm_index, x, reward):
        self._client.observe(self._names[arm_index], x=[x], y=[reward])


class ReferenceBandit:
    """Run the same bandit with bayesianbandits."""

    def __init__(self, seed):
        arms = [
            Arm(
                index,
                learner=NormalInverseGammaRegressor(
                    lam=PRIOR["precision"], a=PRIOR["shape"], b=PRIOR["scale"]
                ),
            )
            for index in range(ARM_COUNT)
        ]
        self._agent = ContextualAgent(arms, ThompsonSampling(), random_seed=np.random.default_rng([seed, 2]))

    def choose_arm(self, x):
        return self._agent.pull(x[None])[0]

    def observe_reward(self, arm_index, x, reward):
        self._agent.select_for_update(arm_index).update(x[None], np.array([reward]))


def simulate_regret(bandit, seed):
    """Return the cumulative regret of `bandit` on the random problem that `seed` selects."""
    rng = np.random.default_rng([seed, 0])
    coefficients = rng.normal(size=(ARM_COUNT, FEATURE_COUNT))
    regret = 0.0
    for _ in range(ROUND_COUNT):
        x = np.append(1, rng.normal(size=FEATURE_COUNT - 1))
        mean_rewards = coefficients @ x
        arm_index = bandit.choose_arm(x)
        bandit.observe_reward(arm_index, x, rng.normal(mean_rewards)[arm_index])
        regret += mean_rewards.max() - mean_rewards[arm_index]
    return regret


def run_benchmark(problem_count=DEFAULT_PROBLEM_COUNT):
    """Print the mean regret of both libraries on the same `problem_count` problems."""
    with tempfile.TemporaryDirectory() as directory, Client.local(Path(directory) / "bandits.db") as client:
        regrets = np.array(
            [simulate_regret(LedgerBandit(client, seed), seed) for seed in range(problem_count)]
        )
    reference_regrets = np.array(
        [simulate_regret(ReferenceBandit(seed), seed) for seed in range(problem_count)]
    )
    standard_error = (
        (regrets - reference_regrets).std(ddof=1) / np.sqrt(problem_count) / reference_regrets.mean()
    )
    print(
        f"Regret after {ROUND_COUNT} rounds with {ARM_COUNT} arms of {FEATURE_COUNT} features, "
        f"over {problem_count} problems: beliefdb {regrets.mean():.1f}, "
        f"bayesianbandits {reference_regrets.mean():.1f}, "
        f"ratio {regrets.mean() / reference_regrets.mean():.3f} (standard error {standard_error:.3f})"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=DEFAULT_PROBLEM_COUNT, help="simulated problems")
    run_benchmark(parser.parse_args().problems)
