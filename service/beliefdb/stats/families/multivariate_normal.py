"""The `multivariate_normal` family: normal rows with an unknown mean vector and covariance matrix.

The statistics are n and the exact Gram matrix of [1 X], where X has the rows. The column of ones makes the
first row of that matrix the column sums. In the formulas, d is the number of dimensions.
"""

import math
from collections.abc import Collection
from decimal import Decimal
from typing import Any, ClassVar

import numpy as np
from msgspec.structs import replace
from numpy.random import Generator

from beliefdb.stats.distributions import InverseGamma, StudentT
from beliefdb.stats.families.base import (
    Family,
    MaximumLikelihoodEstimate,
    PosteriorSummary,
    PredictionTarget,
    index_marginals,
    validate_choice,
)
from beliefdb.stats.families.field_types import Batch, Real, Shape, SignedShape
from beliefdb.stats.families.field_validation import check_magnitude, check_shape_magnitude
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
from beliefdb.stats.numerics.exact_sums import FloatArray, Statistics
from beliefdb.stats.numerics.fraction import Fraction
from beliefdb.stats.numerics.gram_matrix import ZERO_MATRIX, GramMatrix, get_triangle_indices
from beliefdb.stats.numerics.normal_equations import solve_normal_equations
from beliefdb.stats.numerics.transforms import Reals
from beliefdb.validation import strings
from beliefdb.validation.json_decoder import StrictStruct


class NormalInverseWishartPrior(StrictStruct, frozen=True):
    """The hyperparameters of a normal-inverse-Wishart distribution."""

    mean: list[Real]
    kappa: Shape
    df: SignedShape
    scale: list[list[Real]]


class MultivariateNormalKnown(StrictStruct, frozen=True):
    """The names of the dimensions."""

    dimensions: list[str]


class MultivariateNormalBatch(Batch, frozen=True):
    """Rows with one number for each dimension."""

    forms = (("values",),)

    values: list[list[Real]] | None = None


class MultivariateNormal(Family[NormalInverseWishartPrior, MultivariateNormalKnown, MultivariateNormalBatch]):
    """The means of several correlated measurements. covariance ~ InverseWishart(df, scale), the means
    given it ~ Normal(mean, covariance / kappa), and a row ~ Normal(means, covariance).
    """

    name = "multivariate_normal"
    labels = FamilyLabels("several means together")
    prior_type = NormalInverseWishartPrior
    known_type = MultivariateNormalKnown
    batch_type = MultivariateNormalBatch
    # The hyperparameters depend on the number of dimensions, so `get_preset` computes them.
    presets: ClassVar = {"flat": {}, "jeffreys": {}}
    example: ClassVar = {
        "prior": {"mean": [120, 80], "kappa": 1, "df": 4, "scale": [[200, 50], [50, 100]]},
        "known": {"dimensions": ["systolic", "diastolic"]},
        "batch": {"values": [[131, 85], [127.5, 79]]},
    }
    prediction_fields = ("parameter",)

    def __init__(self, known: object = None) -> None:
        super().__init__(known)
        self.parameters = validate_column_names("dimensions", self.known.dimensions)
        self._dimension_count = len(self.parameters)
        self.known = MultivariateNormalKnown(self.parameters)

    def get_preset(self, name: str) -> dict[str, Any]:
        zeros = [0] * self._dimension_count
        df = -self._dimension_count - 2 if name == "flat" else -1
        return {"mean": zeros, "kappa": 0, "df": df, "scale": [zeros] * self._dimension_count}

    def validate_prior(self, prior: NormalInverseWishartPrior) -> NormalInverseWishartPrior:
        check_vector("prior.mean", prior.mean, self._dimension_count)
        check_magnitude("prior.kappa", prior.kappa)
        check_shape_magnitude("prior.df", prior.df)
        return replace(prior, scale=validate_semidefinite_matrix("scale", prior.scale, self._dimension_count))

    def create_empty_statistics(self) -> Statistics:
        return {"n": 0, "products": ZERO_MATRIX}

    def summarize_batch(self, batch: MultivariateNormalBatch) -> Statistics:
        batch.check_form()
        rows = validate_rows("values", batch.values or [], self._dimension_count, field="values")
        augmented_rows = np.column_stack([np.ones(len(rows)), rows])
        return {"n": len(rows), "products": GramMatrix.from_rows(augmented_rows)}

    def format_statistics(self, statistics: Statistics) -> dict[str, Any]:
        sum_row, *product_rows = statistics["products"].to_floats(self._dimension_count + 1).tolist()
        sums = {"sum": sum_row[1:], "sum_of_products": [row[1:] for row in product_rows]}
        return exact_sums.round_statistics({"n": statistics["n"]}) | sums

    def compute_posterior(
        self, prior: NormalInverseWishartPrior, totals: Statistics
    ) -> NormalInverseWishartPrior:
        """Return the posterior, whose hyperparameters are primed in these formulas.

        kappa' = kappa + n
        df'    = df + n
        mean'  = (kappa * mean + column sums) / kappa'
        scale' = scale + X^T X + kappa * mean mean^T - kappa' * mean' mean'^T
        """
        mean, scale = self._compute_mean_and_scale(prior, totals)
        return NormalInverseWishartPrior(
            mean=mean.tolist(),
            kappa=exact_sums.add_and_round(prior.kappa, totals["n"]),
            df=exact_sums.add_and_round(prior.df, totals["n"]),
            scale=scale.to_floats(self._dimension_count).tolist(),
        )

    def summarize_posterior(
        self, prior: NormalInverseWishartPrior, totals: Statistics, parameter: str | None = None
    ) -> PosteriorSummary:
        posterior = self.compute_posterior(prior, totals)
        is_proper = (
            posterior.kappa > 0
            and self._get_marginal_df(posterior) > 0
            and all(self._compute_scale_pivots(prior, totals))
        )
        marginals = None
        if is_proper:
            marginals = [
                self._create_marginal(posterior, index, 1 / posterior.kappa)
                for index in range(self._dimension_count)
            ]
        return PosteriorSummary(
            prior=prior,
            totals=self.format_statistics(totals),
            posterior=posterior,
            proper=is_proper,
            marginals=index_marginals(self.parameters, marginals, parameter),
        )

    def compute_mle(
        self, totals: Statistics, parameters: Collection[str]
    ) -> dict[str, MaximumLikelihoodEstimate]:
        n = float(totals["n"])
        if not n:
            return {}
        # Under the flat prior, `mean` is the sample mean and `scale` is the scatter matrix.
        posterior = self.compute_posterior(self.parse_prior("flat"), totals)
        return {
            dimension: MaximumLikelihoodEstimate(posterior.mean[i], math.sqrt(posterior.scale[i][i]) / n)
            for i, dimension in enumerate(self.parameters)
        }

    def compute_joint_mode(
        self, prior: NormalInverseWishartPrior, totals: Statistics, parameters: Collection[str]
    ) -> dict[str, Any]:
        return dict(zip(self.parameters, self.compute_posterior(prior, totals).mean, strict=True))

    def sample_parameters(
        self, prior: NormalInverseWishartPrior, totals: Statistics, rng: Generator, sample_count: int
    ) -> dict[str, Reals]:
        posterior = self.compute_posterior(prior, totals)
        return self._sample_multivariate_t(posterior, 1 / posterior.kappa, rng, sample_count)

    def sample_predictive_rows(
        self, prior: NormalInverseWishartPrior, totals: Statistics, rng: Generator, sample_count: int
    ) -> dict[str, Reals]:
        posterior = self.compute_posterior(prior, totals)
        return self._sample_multivariate_t(posterior, 1 + 1 / posterior.kappa, rng, sample_count)

    def get_predictive(
        self, prior: NormalInverseWishartPrior, totals: Statistics, target: PredictionTarget
    ) -> StudentT:
        """Return the distribution of one dimension of the next row: `target.parameter`, or the first."""
        dimension = strings.validate_label(target.parameter or self.parameters[0], "parameter")
        validate_choice(dimension, self.parameters)
        posterior = self.compute_posterior(prior, totals)
        return self._create_marginal(posterior, self.parameters.index(dimension), 1 + 1 / posterior.kappa)

    def log_evidence_kernel(
        self, prior: NormalInverseWishartPrior, totals_before: Statistics, statistics: Statistics
    ) -> float:
        """Return the whole log evidence of the batch. Primes mark the values after the batch.

        The evidence is pi^(-n d / 2) * (kappa / kappa')^(d / 2) * Gamma_d(df' / 2) / Gamma_d(df / 2) *
        det(scale)^(df / 2) / det(scale')^(df' / 2), where Gamma_d is the multivariate gamma function.
        """
        pivots_before = self._compute_scale_pivots(prior, totals_before)
        pivots_after = self._compute_scale_pivots(prior, exact_sums.add_statistics(totals_before, statistics))
        n = float(statistics["n"])
        kappa = exact_sums.add_and_round(prior.kappa, totals_before["n"])
        df = exact_sums.add_and_round(prior.df, totals_before["n"])
        log_gamma_ratio = math.fsum(
            special_functions.log_rising_factorial((df - j) / 2, n / 2) for j in range(self._dimension_count)
        )
        log_determinant_ratio = exact_linalg.compute_log_product_ratio(pivots_after, pivots_before)
        log_determinant_after = math.fsum(pivot.ln() for pivot in pivots_after)
        determinant_terms = df * log_determinant_ratio + n * log_determinant_after
        dimension_terms = self._dimension_count * (math.log1p(n / kappa) + n * math.log(math.pi))
        return log_gamma_ratio - (determinant_terms + dimension_terms) / 2

    def estimate_cost_microseconds(self, totals: Statistics) -> int:
        return 3 * estimate_solve_microseconds(self._dimension_count)

    @cache_by_content
    def _compute_mean_and_scale(
        self, prior: NormalInverseWishartPrior, totals: Statistics
    ) -> tuple[FloatArray, GramMatrix]:
        """Return the posterior's `mean`, correctly rounded, and its exact `scale`.

        The prior counts as kappa rows equal to its mean. Eliminating the column of ones centers the rows.
        """
        if not totals["n"]:
            return np.array(prior.mean) + 0.0, GramMatrix.from_floats(np.array(prior.scale))
        matrix = GramMatrix.from_rows(np.array([[1, *prior.mean]], float)) * Fraction(prior.kappa)
        matrix += GramMatrix.from_floats(np.pad(prior.scale, (1, 0))) + totals["products"]
        numerators = matrix.to_numerators(self._dimension_count + 1)
        count, sums = numerators[0, 0], numerators[0, 1:]
        i, j = get_triangle_indices(self._dimension_count)
        centered = numerators[i + 1, j + 1] * count - sums[i] * sums[j]
        return (sums / count).astype(float), GramMatrix.from_triangle(centered, count * matrix.denominator)

    @cache_by_content
    def _compute_scale_pivots(self, prior: NormalInverseWishartPrior, totals: Statistics) -> list[Decimal]:
        """Return the pivots of the posterior's `scale`, whose product is its determinant."""
        _, scale = self._compute_mean_and_scale(prior, totals)
        return solve_normal_equations(scale, self._dimension_count).pivots

    def _get_marginal_df(self, posterior: NormalInverseWishartPrior) -> float:
        """Return df - d + 1, the degrees of freedom of the Student t marginals."""
        return posterior.df - (self._dimension_count - 1)

    def _create_marginal(
        self, posterior: NormalInverseWishartPrior, index: int, covariance_factor: float
    ) -> StudentT:
        """Return the marginal of dimension `index` of Normal(mean, `covariance_factor` * covariance).

        The covariance is integrated out. The factor is 1 / kappa for the means, and 1 + 1 / kappa for a
        future row.
        """
        df = self._get_marginal_df(posterior)
        scale = math.sqrt(posterior.scale[index][index] / df) * math.sqrt(covariance_factor)
        return StudentT(df, posterior.mean[index], scale)

    def _sample_multivariate_t(
        self,
        posterior: NormalInverseWishartPrior,
        covariance_factor: float,
        rng: Generator,
        sample_count: int,
    ) -> dict[str, Reals]:
        """Return joint samples of the distributions of `_create_marginal`, as a scale mixture of normals."""
        mixing_distribution = InverseGamma(self._get_marginal_df(posterior) / 2, covariance_factor / 2)
        variances = mixing_distribution.sample(rng, sample_count)
        root = compute_covariance_root(np.array(posterior.scale))
        offsets = root @ rng.standard_normal((self._dimension_count, sample_count))
        samples = np.array(posterior.mean)[:, None] + offsets * np.sqrt(variances)
        return dict(zip(self.parameters, samples, strict=True))
