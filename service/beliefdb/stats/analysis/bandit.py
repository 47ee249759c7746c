"""Choose among the arms of a bandit, and compute the probability of each choice.

Arms with an improper posterior cannot be sampled, so they are explored first, with equal probabilities.
"""

import math

import numpy as np
from numpy.random import Generator

from beliefdb.errors import Invalid, TooLarge
from beliefdb.stats.analysis.comparison import choose_by_thompson_sampling, compare_marginals
from beliefdb.stats.distributions import Continuous

# The posterior of each arm's reward, or None if it is improper.
type Arms = list[Continuous | None]

_SIMULATED_NUMBER_COUNT = 1_000_000


def choose_arms(arms: Arms, maximize: bool, rng: Generator, choice_count: int) -> list[int]:
    """Return `choice_count` independent choices, as indices into `arms`."""
    if improper_indices := [index for index, arm in enumerate(arms) if arm is None]:
        return list(rng.choice(improper_indices, choice_count).tolist())
    return choose_by_thompson_sampling([arm for arm in arms if arm is not None], maximize, rng, choice_count)


def compute_propensities(arms: Arms, maximize: bool, rng: Generator, choices: list[int]) -> list[float]:
    """Return the probability with which `choose_arms` chooses each of `arms`.

    It is the arm's probability of being best. If a posterior is too extreme for quadrature, it is instead the
    arm's frequency among simulated choices and the actual `choices`, so that no chosen arm has 0.
    """
    marginals = [arm for arm in arms if arm is not None]
    if len(marginals) < len(arms):
        weights = [float(arm is None) for arm in arms]
    else:
        try:
            weights, _ = compare_marginals(marginals, maximize)
        except ArithmeticError, Invalid, TooLarge:
            simulated_choices = choose_arms(arms, maximize, rng, _SIMULATED_NUMBER_COUNT // len(arms))
            weights = np.bincount(choices + simulated_choices, minlength=len(arms)).astype(float).tolist()
    total_weight = math.fsum(weights)
    return [weight / total_weight for weight in weights]
