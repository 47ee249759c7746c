"""Compute the difference and the ratio of each of several parameters to a control."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

import numpy as np

from beliefdb.errors import Invalid
from beliefdb.schemas.responses import Contrast
from beliefdb.stats.analysis.contrast_grid import ContrastGrid
from beliefdb.stats.analysis.contrasts import (
    ContrastCalculator,
    build_contrast,
    compute_contrast_mean,
    get_contrast_z_scores,
)
from beliefdb.stats.distributions import Continuous

# For fewer contrasts, building the grid takes longer than adaptive quadrature.
_MIN_GRID_CONTRASTS = 5


class ControlContrasts:
    """The contrasts with one control: from a grid where that is accurate, else by adaptive quadrature."""

    def __init__(self, control: Continuous, others: Sequence[Continuous], level: float) -> None:
        """Prepare equal-tailed intervals of probability `level` for each of `others` against `control`."""
        self._control = control
        self._others = others
        self._level = level
        self._grid = ContrastGrid(control, others) if len(others) >= _MIN_GRID_CONTRASTS else None
        self._get_calculator = cache(lambda index: ContrastCalculator(control, others[index], level))

    def compute_contrasts(
        self, is_ratio: bool, margin: float | None, upper_tail: bool
    ) -> list[Contrast | None]:
        """Return each ratio or each difference, or None for one that exceeds double precision."""
        contrasts = self._compute_on_grid(is_ratio, margin, upper_tail)
        for index, contrast in enumerate(contrasts):
            if contrast is None:
                with suppress(Invalid, ArithmeticError):
                    calculator = self._get_calculator(index)
                    compute = calculator.compute_ratio if is_ratio else calculator.compute_difference
                    contrasts[index] = compute(margin, upper_tail)
        return contrasts

    def _compute_on_grid(
        self, is_ratio: bool, margin: float | None, upper_tail: bool
    ) -> list[Contrast | None]:
        """Return the contrasts that the grid gives accurately, and None for the others."""
        if self._grid is None:
            return [None] * len(self._others)
        means = [compute_contrast_mean(self._control, other, is_ratio) for other in self._others]
        z_scores = get_contrast_z_scores(self._level, has_median=None in means)
        quantiles = np.array([self._grid.find_quantiles(z_score, is_ratio) for z_score in z_scores]).T
        cdfs = np.zeros(len(means)) if margin is None else self._grid.compute_cdfs(margin, is_ratio)
        return [
            None if math.isnan(sum(row) + cdf) else build_contrast(mean, row, margin, cdf, upper_tail)
            for mean, row, cdf in zip(means, quantiles.tolist(), cdfs.tolist(), strict=True)
        ]
