"""Test the contrasts of many arms on a grid against adaptive quadrature."""

import numpy as np
import pytest

from beliefdb.stats.analysis.contrast_grid import ContrastGrid
from beliefdb.stats.analysis.contrasts import ContrastCalculator
from beliefdb.stats.analysis.control_contrasts import ControlContrasts
from beliefdb.stats.distributions import Beta, Gamma, LogStudentT, Normal, StudentT

# The first of each list is the control. Some of the others are too wide or too skewed for the grid.
MARGINALS = {
    "beta": [
        Beta(a, b) for a, b in [(120, 2280), (150, 2230), (9, 90), (0.5, 40), (1e6, 1e7), (900, 3), (1, 1)]
    ],
    "skewed control": [Beta(a, b) for a, b in [(0.5, 9), (150, 2230), (9, 90), (3, 40), (60, 70), (90, 30)]],
    "gamma": [
        Gamma(shape, rate) for shape, rate in [(30, 2), (40, 2), (2, 1), (1e4, 1e-3), (50, 1e6), (8, 1)]
    ],
    "positive means": [StudentT(60, 50, 1), *(StudentT(df, df - 20, 2) for df in (3, 10, 40, 70, 90))],
    "signed means": [Normal(0.5, 1), *(Normal(mean, 1) for mean in (-30, -1, 0, 2, 40))],
    "medians": [LogStudentT(StudentT(df, df / 100, 0.1)) for df in (200, 5, 50, 100, 210, 300)],
}


@pytest.mark.parametrize("case", MARGINALS)
def test_many_contrasts_equal_those_of_each_pair(case):
    control, *others = MARGINALS[case]
    contrasts = ControlContrasts(control, others, 0.9)
    differences = contrasts.compute_contrasts(False, 0.01, True)
    ratios = contrasts.compute_contrasts(True, 1.2, False)
    for other, difference, ratio in zip(others, differences, ratios, strict=True):
        calculator = ContrastCalculator(control, other, 0.9)
        for actual, expected in (
            (difference, calculator.compute_difference(0.01, True)),
            (ratio, calculator.compute_ratio(1.2, False)),
        ):
            tolerance = 1e-6 * np.ptp(expected.interval)
            assert actual.interval == pytest.approx(expected.interval, abs=tolerance)
            assert actual.median == pytest.approx(expected.median, abs=tolerance)
            assert actual.probability == pytest.approx(expected.probability, abs=1e-8)
            assert actual.mean == expected.mean


@pytest.mark.parametrize("is_ratio", [False, True])
def test_grid_resolves_the_arms_of_a_usual_experiment(is_ratio):
    grid = ContrastGrid(Beta(120, 2280), [Beta(successes, 2000) for successes in range(20, 300, 20)])
    assert np.isfinite(grid.find_quantiles(1.96, is_ratio)).all()
