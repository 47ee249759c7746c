"""The `linear_regression` family: a normal linear model, with a known or an unknown noise variance.

The statistics are n and the exact Gram matrix of [X y]. In the formulas, X and y are the data, and P and m
are the prior's precision and mean. With `known.sd`, P is the prior's precision times known.sd^2.
"""

import math
from collections.abc import Collection
from typing import Annotated, Any, ClassVar

import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import replace
from numpy.random import Generator

from beliefdb import limits
from beliefdb.errors import Invalid
from beliefdb.stats.distributions import Continuous, InverseGamma, Normal, StudentT
from beliefdb.stats.families.base import (
    Family,
    MaximumLikelihoodEstimate,
    PosteriorSummary,
    PredictionTarget,
    index_marginals,
)
from beliefdb.stats.families.field_types import Batch, NonNegative, Real, SignedShape
from beliefdb.stats.families.field_validation import (
    check_magnitude,
    check_same_length,
    check_shape_magnitude,
    validate_values,
)
from beliefdb.stats.families.labels import FamilyLabels
from beliefdb.stats.families.matrix_operations import (
    cache_by_content,
    compute_covariance_root,
    estimate_solve_microseconds,
)
from beliefdb.stats.families.matrix_validation import (
    check_vector,
    validate_column_names,
    validate_rows,
    validate_semidefinite_matrix,
)
from beliefdb.stats.numerics import exact_linalg, exact_sums, special_functions
from beliefdb.stats.numerics.exact_sums import Statistics
from beliefdb.stats.numerics.fraction import Fraction
from beliefdb.stats.numerics.gram_matrix import ZERO_MATRIX, GramMatrix, to_integers
from beliefdb.stats.numerics.normal_equations import Solution, solve_normal_equations
from beliefdb.stats.numerics.transforms import Reals
from beliefdb.validation.json_decoder import StrictStruct

_NOISE_PARAMETER = "noise_variance"
NoiseSd = Annotated[
    float, Meta(ge=limits.MIN_NOISE_SD, le=limits.MAX_NOISE_SD, description="a number from 1e-30 to 1e30")
]


class LinearRegressionPrior(StrictStruct, frozen=True):
    """The hyperparameters of the coefficients and, without `known.sd`, of the noise variance.

    A scalar `precision` stands for that multiple of the identity matrix.
    """

    mean: list[Real]
    precision: list[list[Real]] | NonNegative
    shape: SignedShape | None = None
    scale: NonNegative | None = None


class LinearRegressionKnown(StrictStruct, frozen=True):
    """The names of the features and, optionally, the standard deviation of the noise."""

    features: list[str]
    sd: NoiseSd | None = None


class LinearRegressionBatch(Batch, frozen=True):
    """Rows of features, and the response of each row."""

    forms = (("x", "y"),)

    x: list[list[Real]] | None = None
    y: list[Real] | None = None

    def is_raw(self) -> bool:
        return True


class _UnroundedPosterior(Struct, frozen=True):
    """A posterior whose matrices are not yet rounded to floats."""

    # The Gram matrix of [X y] plus the prior's terms.
    augmented_matrix: GramMatrix
    solution: Solution
    # The shape of the noise variance, or None if that variance is known.
    shape: float | None
    # The scale of the noise variance, or the variance itself if it is known.
    noise_scale: float

    def is_proper(self) -> bool:
        """Return whether the posterior has a finite integral."""
        return self.solution.is_unique() and self.noise_scale > 0 and (self.shape is None or self.shape > 0)

    def create_marginal(self, mean: float, relative_variance: float) -> Continuous:
        """Return Normal(`mean`, `relative_variance` * noise variance), with the latter integrated out."""
        scale = math.sqrt(self.noise_scale / (self.shape or 1)) * math.sqrt(relative_variance)
        if self.shape is None:
            return Normal(mean, scale)
        return StudentT(2 * self.shape, mean, scale)

    def predict_mean_response(self, mean_row: list[float], row_count: float) -> Continuous:
        """Return the distribution of the mean response of `row_count` future rows that average `mean_row`."""
        mean, leverage = self.solution.evaluate_row(mean_row)
        return self.create_marginal(mean, leverage + 1 / row_count)


class LinearRegression(Family[LinearRegressionPrior, LinearRegressionKnown, LinearRegressionBatch]):
    """y ~ Normal(x . coefficients, noise_variance), with no intercept implied. noise_variance ~
    InverseGamma(shape, scale), and given it the coefficients ~ Normal(mean, noise_variance *
    inverse(precision)).

    With `known.sd` the prior is only `mean` and `precision`, and the covariance is inverse(precision).
    """

    name = "linear_regression"
    labels = FamilyLabels("a linear regression", default_prediction=("x", ""))
    prior_type = LinearRegressionPrior
    known_type = LinearRegressionKnown
    batch_type = LinearRegressionBatch
    # `get_preset` subtracts half the number of features from each shape.
    presets: ClassVar = {"flat": {"shape": -1}, "jeffreys": {"shape": 0}}
    example: ClassVar = {
        "prior": {"mean": [0, 0], "precision": 0.01, "shape": 2, "scale": 1},
        "known": {"features": ["intercept", "dose"]},
        "batch": {"x": [[1, 0], [1, 5], [1, 10]], "y": [1.1, 2.0, 3.2]},
    }
    prediction_fields = ("x",)
    prediction_name = "y"

    def __init__(self, known: object = None) -> None:
        super().__init__(known)
        self.features = validate_column_names("features", self.known.features)
        if _NOISE_PARAMETER in self.features:
            raise Invalid(
                f'known.features has "{_NOISE_PARAMETER}", which is reserved for the noise parameter; '
                "expected another name"
            )
        self.known = replace(self.known, features=self.features)
        self._feature_count = len(self.features)
        self._dimension = self._feature_count + 1
        self.parameters = self.features if self.known.sd else [*self.features, _NOISE_PARAMETER]

    def get_preset(self, name: str) -> dict[str, Any]:
        preset: dict[str, Any] = {"mean": [0] * self._feature_count, "precision": 0}
        if not self.known.sd:
            preset |= {"shape": self.presets[name]["shape"] - self._feature_count / 2, "scale": 0}
        return preset

    def validate_prior(self, prior: LinearRegressionPrior) -> LinearRegressionPrior:
        if self.known.sd:
            has_valid_noise_fields = prior.shape is None and prior.scale is None
        else:
            has_valid_noise_fields = prior.shape is not None and prior.scale is not None
        if not has_valid_noise_fields:
            raise Invalid("prior needs both shape and scale for the noise, or else known.sd and neither")
        check_vector("prior.mean", prior.mean, self._feature_count)
        check_shape_magnitude("prior.shape", prior.shape)
        check_magnitude("prior.scale", prior.scale)
        if isinstance(prior.precision, list):
            precision = validate_semidefinite_matrix("precision", prior.precision, self._feature_count)
            return replace(prior, precision=precision)
        check_magnitude("prior.precision", prior.precision)
        return prior

    def create_empty_statistics(self) -> Statistics:
        return {"n": 0, "products": ZERO_MATRIX}

    def summarize_batch(self, batch: LinearRegressionBatch) -> Statistics:
        batch.check_form()
        check_same_length("y", batch.y, "x", batch.x or [])
        x = validate_rows("x", batch.x or [], self._feature_count, field="x")
        y = validate_values("y", batch.y or [])
        return {"n": len(y), "products": GramMatrix.from_rows(np.column_stack([x, y]))}

    def get_gram_matrix(self, totals: Statistics) -> GramMatrix:
        """Return the exact Gram matrix of [X y], whose last row and column belong to the response."""
        matrix: GramMatrix = totals["products"]
        return matrix

    def format_statistics(self, statistics: Statistics) -> dict[str, Any]:
        *feature_rows, response_row = self.get_gram_matrix(statistics).to_floats(self._dimension).tolist()
        products = {"xx": [row[:-1] for row in feature_rows], "xy": response_row[:-1], "yy": response_row[-1]}
        return exact_sums.round_statistics({"n": statistics["n"]}) | products

    def compute_posterior(self, prior: LinearRegressionPrior, totals: Statistics) -> LinearRegressionPrior:
        """Return the posterior, whose hyperparameters are primed in these formulas.

        P'     = P + X^T X
        m'     = inverse(P') (P m + X^T y)
        shape' = shape + n / 2
        scale' = scale + (y^T y + m^T P m - m'^T P' m') / 2

        Entries store the result, so it comes from decimal arithmetic, which is the same on every machine.
        """
        if not totals["n"]:
            return prior
        posterior = self._solve_posterior(prior, totals)
        if not isinstance(posterior.solution, exact_linalg.SweepResult):
            matrix = posterior.augmented_matrix
            solution = exact_linalg.solve_by_sweeping(matrix.to_fractions(self._dimension))
            posterior = self._build_posterior(prior, totals, matrix, solution)
        return self._round_posterior(posterior)

    def summarize_posterior(
        self, prior: LinearRegressionPrior, totals: Statistics, parameter: str | None = None
    ) -> PosteriorSummary:
        unrounded = self._solve_posterior(prior, totals)
        marginals = _create_marginals(unrounded) if unrounded.is_proper() else None
        return PosteriorSummary(
            prior=prior,
            totals=self.format_statistics(totals),
            posterior=self._round_posterior(unrounded) if totals["n"] else prior,
            proper=marginals is not None,
            marginals=index_marginals(self.parameters, marginals, parameter),
        )

    def is_proper(self, prior: LinearRegressionPrior, totals: Statistics) -> bool:
        return self._solve_posterior(prior, totals).is_proper()

    def compute_mle(
        self, totals: Statistics, parameters: Collection[str]
    ) -> dict[str, MaximumLikelihoodEstimate]:
        """Return the ordinary least squares estimates, with the divisor n for the noise variance."""
        solution = solve_normal_equations(self.get_gram_matrix(totals), self._dimension)
        if not solution.is_unique():
            return {}
        n = float(totals["n"])
        sd = self.known.sd or math.sqrt(float(solution.get_residual()) / n)
        estimates = {
            feature: MaximumLikelihoodEstimate(coefficient, sd * math.sqrt(relative_variance))
            for feature, coefficient, relative_variance in zip(
                self.features, solution.get_coefficients(), solution.get_inverse_diagonal(), strict=True
            )
        }
        estimates[_NOISE_PARAMETER] = MaximumLikelihoodEstimate(sd * sd, sd * sd * math.sqrt(2 / n))
        return estimates

    def compute_joint_mode(
        self, prior: LinearRegressionPrior, totals: Statistics, parameters: Collection[str]
    ) -> dict[str, Any]:
        posterior = self._solve_posterior(prior, totals)
        mode = posterior.solution.get_coefficients()
        if posterior.shape:
            mode = [*mode, posterior.noise_scale / (posterior.shape + 1 + self._feature_count / 2)]
        return dict(zip(self.parameters, mode, strict=True))

    def sample_parameters(
        self, prior: LinearRegressionPrior, totals: Statistics, rng: Generator, sample_count: int
    ) -> dict[str, Reals]:
        posterior = self._solve_posterior(prior, totals)
        noise_variance: Reals = posterior.noise_scale
        if posterior.shape:
            noise_variance = InverseGamma(posterior.shape, posterior.noise_scale).sample(rng, sample_count)
        root = compute_covariance_root(posterior.solution.get_inverse())
        offsets = root @ rng.standard_normal((self._feature_count, sample_count)) * np.sqrt(noise_variance)
        coefficients = np.array(posterior.solution.get_coefficients())[:, None] + offsets
        # A known noise variance is not in `parameters`, so it is dropped.
        return dict(zip(self.parameters, [*coefficients, noise_variance], strict=False))

    def get_predictive(
        self, prior: LinearRegressionPrior, totals: Statistics, target: PredictionTarget
    ) -> Continuous:
        if target.x is None:
            raise Invalid(
                f"x is missing; expected a number for each of the {self._feature_count} features, "
                "as in x=1,2.5"
            )
        check_vector("x", target.x, self._feature_count)
        return self._solve_posterior(prior, totals).predict_mean_response(target.x, 1)

    def predict_expected_response(
        self, prior: LinearRegressionPrior, totals: Statistics, x: list[float]
    ) -> Continuous | None:
        """Return the posterior of `x` . coefficients, without the noise, or None if it is improper."""
        posterior = self._solve_posterior(prior, totals)
        return posterior.predict_mean_response(x, math.inf) if posterior.is_proper() else None

    def log_evidence_kernel(
        self, prior: LinearRegressionPrior, totals_before: Statistics, statistics: Statistics
    ) -> float:
        """Return the whole log evidence of the batch. Primes mark the values after the batch.

        The evidence is (2 pi)^(-n / 2) * sqrt(det(P) / det(P')) times
        Gamma(shape') / Gamma(shape) * scale^shape / scale'^shape' if the noise variance is unknown, or
        sd^-n * exp(-(R' - R) / (2 sd^2)) if it is known, where R is the residual sum of squares.
        """
        before = self._solve_posterior(prior, totals_before)
        after = self._solve_posterior(prior, exact_sums.add_statistics(totals_before, statistics))
        half_n = float(statistics["n"]) / 2
        log_evidence = -half_n * (special_functions.LOG_TWO_PI + math.log(after.noise_scale))
        log_determinant_ratio = exact_linalg.compute_log_product_ratio(
            after.solution.pivots[:-1], before.solution.pivots[:-1]
        )
        log_evidence -= log_determinant_ratio / 2
        residual_before = before.solution.get_residual()
        residual_after = after.solution.get_residual()
        if before.shape is None:
            return log_evidence - float(residual_after - residual_before) / after.noise_scale / 2
        log_gamma_ratio = special_functions.log_rising_factorial(before.shape, half_n)
        log_scale_ratio = exact_linalg.compute_log_product_ratio([residual_after], [residual_before])
        return log_evidence + log_gamma_ratio - before.shape * log_scale_ratio

    def estimate_cost_microseconds(self, totals: Statistics) -> int:
        return 2 * estimate_solve_microseconds(self._feature_count)

    def get_test_statistic(
        self,
        prior: LinearRegressionPrior,
        totals_before: Statistics,
        statistics: Statistics,
        batch: LinearRegressionBatch | None,
    ) -> tuple[Continuous, float] | None:
        if batch is None or not batch.x or not batch.y:
            return None
        row_count = len(batch.y)
        mean_row = [
            float(exact_sums.sum_exactly(column) / row_count) for column in np.array(batch.x, float).T
        ]
        predictive = self._solve_posterior(prior, totals_before).predict_mean_response(mean_row, row_count)
        return predictive, float(exact_sums.sum_exactly(batch.y) / row_count)

    @cache_by_content
    def _solve_posterior(self, prior: LinearRegressionPrior, totals: Statistics) -> _UnroundedPosterior:
        """Add the prior to the Gram matrix as pseudo-observations, and solve the normal equations."""
        matrix = self._build_prior_matrix(prior) + totals["products"]
        return self._build_posterior(prior, totals, matrix, solve_normal_equations(matrix, self._dimension))

    def _build_prior_matrix(self, prior: LinearRegressionPrior) -> GramMatrix:
        """Return [[P, P m], [m^T P, m^T P m + 2 scale]], with which the residual is 2 scale'."""
        if isinstance(prior.precision, list):
            precision, denominator = to_integers(np.array(prior.precision))
        else:
            numerator, denominator = prior.precision.as_integer_ratio()
            precision = np.diag(np.full(self._feature_count, numerator, object))
        mean_and_scale, mean_denominator = to_integers(np.array([*prior.mean, prior.scale or 0], float))
        mean, scale = mean_and_scale[:-1], mean_and_scale[-1]
        weighted_mean = precision @ mean
        numerators = np.zeros((self._dimension, self._dimension), object)
        numerators[:-1, :-1] = precision * mean_denominator**2
        numerators[:-1, -1] = weighted_mean * mean_denominator
        numerators[-1, -1] = weighted_mean @ mean + 2 * scale * denominator * mean_denominator
        matrix = GramMatrix.from_numerators(numerators, denominator * mean_denominator**2)
        return matrix * Fraction(self.known.sd or 1) ** 2

    def _build_posterior(
        self, prior: LinearRegressionPrior, totals: Statistics, matrix: GramMatrix, solution: Solution
    ) -> _UnroundedPosterior:
        """Return the posterior whose augmented `matrix` has `solution`."""
        if prior.shape is None:
            return _UnroundedPosterior(matrix, solution, None, (self.known.sd or 0) ** 2)
        shape = exact_sums.add_and_round(prior.shape, Fraction(totals["n"], 2))
        return _UnroundedPosterior(matrix, solution, shape, float(solution.get_residual()) / 2)

    def _round_posterior(self, posterior: _UnroundedPosterior) -> LinearRegressionPrior:
        """Return the hyperparameters of `posterior` as floats."""
        mean = posterior.solution.get_coefficients()
        matrix = posterior.augmented_matrix * Fraction(self.known.sd or 1) ** -2
        precision = matrix.to_floats(self._dimension)[:-1, :-1].tolist()
        if self.known.sd:
            return LinearRegressionPrior(mean, precision)
        return LinearRegressionPrior(mean, precision, posterior.shape, posterior.noise_scale)


def _create_marginals(posterior: _UnroundedPosterior) -> list[Continuous]:
    """Return the marginal of each coefficient, followed by that of the noise variance if it is unknown."""
    means = posterior.solution.get_coefficients()
    relative_variances = posterior.solution.get_inverse_diagonal()
    marginals = list(map(posterior.create_marginal, means, relative_variances, strict=True))
    if posterior.shape:
        marginals.append(InverseGamma(posterior.shape, posterior.noise_scale))
    return marginals
