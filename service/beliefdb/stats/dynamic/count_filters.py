"""Update the filters of the beta and gamma families, whose hyperparameters are pseudo-counts.

Each function takes the pair (alpha, beta) or (shape, rate). Multiplying both by a factor keeps the mean, and
divides the variance on the link scale by that factor. Below a shape of about 1, that widens only the tail
towards 0, so a filter could not explain a spike after a run of zeros. Drift therefore has a minimum shape.
"""

from typing import NamedTuple

import numpy as np

from beliefdb.stats.dynamic.grid import Grid
from beliefdb.stats.dynamic.periods import iter_filter_steps
from beliefdb.stats.numerics.exact_sums import FloatArray
from beliefdb.stats.numerics.transforms import Reals

# Drift does not reduce a shape below this value, which is that of the Jeffreys prior.
MIN_SHAPE = 0.5

type Hyperparameters = tuple[Reals, Reals]


class CountFilter(NamedTuple):
    """The arithmetic of a beta prior, in which both hyperparameters are shapes, or of a gamma prior."""

    is_beta: bool

    def compute_variance(self, first: Reals, second: Reals) -> Reals:
        """Return the variance on the link scale, as `to_link_moments` does."""
        return np.reciprocal(first) + np.reciprocal(second) if self.is_beta else np.reciprocal(first)

    def discount_level(self, first: Reals, second: Reals, discount: Reals) -> Hyperparameters:
        """Multiply the hyperparameters by `discount`, but reduce no shape below `MIN_SHAPE`."""
        discounted_second = second * discount
        if self.is_beta:
            discounted_second = np.maximum(discounted_second, np.minimum(second, MIN_SHAPE))
        return np.maximum(first * discount, np.minimum(first, MIN_SHAPE)), discounted_second

    def forecast_parameter(
        self, first: Reals, second: Reals, drift_variances: Reals, dispersion_variances: Reals
    ) -> Hyperparameters:
        """Return the prior of a period's parameter, from the level before the drift."""
        variance = self.compute_variance(first, second)
        first, second = self.discount_level(first, second, variance / (variance + drift_variances))
        variance = self.compute_variance(first, second)
        discount = variance / (variance + dispersion_variances)
        return first * discount, second * discount

    def filter_levels(
        self, first: Reals, second: Reals, grid: Grid, summaries: FloatArray, step_counts: FloatArray
    ) -> Hyperparameters:
        """Return the result of `FilterBank.filter_levels`, from the level before the first period.

        The gain weights the means on the parameter's own scale (Bühlmann credibility). On the link scale,
        the level of overdispersed counts would be biased towards 0. The gain and the previous mean ignore
        `MIN_SHAPE`, which raises the mean and would compound from period to period.
        """
        dispersion_variances, drift_variances, _ = grid
        is_beta, compute_variance, discount_level = self.is_beta, self.compute_variance, self.discount_level
        variance = compute_variance(first, second)
        rows = [(first, second)]
        # The steps since the last period with data.
        elapsed_steps: Reals = 0.0
        for (first_count, second_count), step_count, has_data in iter_filter_steps(summaries, step_counts):
            elapsed_steps = elapsed_steps + step_count
            drifted_variance = variance + elapsed_steps * drift_variances
            drifted_first, drifted_second = discount_level(first, second, variance / drifted_variance)
            if not has_data:
                rows.append((drifted_first, drifted_second))
                continue
            elapsed_steps = 0.0

            max_variance = compute_variance(drifted_first, drifted_second)
            discount = max_variance / (max_variance + dispersion_variances)
            posterior_first = drifted_first * discount + first_count
            posterior_second = drifted_second * discount + second_count
            posterior_variance = compute_variance(posterior_first, posterior_second)
            gain = drifted_variance / (drifted_variance + dispersion_variances)
            variance = np.minimum(gain * (dispersion_variances + gain * posterior_variance), max_variance)

            # With this weight, the sum below has the mean (1 - gain) previous mean + gain posterior mean.
            previous_weight = dispersion_variances / drifted_variance
            if is_beta:
                previous_weight *= (posterior_first + posterior_second) / (first + second)
            else:
                previous_weight *= posterior_second / second
            first = posterior_first + previous_weight * first
            second = posterior_second + previous_weight * second
            scale = compute_variance(first, second) / variance
            first *= scale
            second *= scale
            rows.append((first, second))
        firsts, seconds = map(np.array, zip(*rows, strict=True))
        return firsts, seconds
