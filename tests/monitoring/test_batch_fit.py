"""Test that fitting many series at once gives the results of fitting each alone."""

import random

import pytest

from beliefdb.stats.analysis.posterior import Posterior
from beliefdb.stats.dynamic import Period, PeriodFit
from beliefdb.stats.dynamic.batch_fit import Series, compute_current_models, find_varying_series
from beliefdb.stats.families import FAMILIES
from beliefdb.stats.families.model import define_model
from beliefdb.stats.families.scalar_base import ScalarFamily
from beliefdb.stats.numerics import exact_sums
from beliefdb.validation.json_decoder import convert_value


def simulate_periods(family, spread, period_count, rng):
    """Return periods at irregular times, whose level varies by `spread`. Some have an empty period."""
    periods = []
    for start in sorted(rng.sample(range(40), period_count)):
        level = rng.lognormvariate(0, spread)
        values = [1 + round(rng.expovariate(1) * 3 * level) for _ in range(30)]
        if family.name == "beta_binomial":
            values = [int(value > 3) for value in values]
        periods.append(
            Period(start, family.summarize_batch(convert_value({"values": values}, family.batch_type)))
        )
    if periods and rng.random() < 0.2:
        index = rng.randrange(period_count)
        periods[index] = Period(periods[index].start, family.create_empty_statistics())
    return periods


def compute_quartile(model):
    _, marginal = Posterior(model, model.family.create_empty_statistics()).get_marginal()
    return marginal.quantile(0.25)


@pytest.mark.parametrize(
    "name", [name for name, family in FAMILIES.items() if issubclass(family, ScalarFamily)]
)
def test_results_equal_those_of_single_fits(name):
    rng = random.Random(1)
    example = FAMILIES[name].example
    components = [
        exact_sums.scale_statistics(example["prior"], factor) | {"weight": 0.5} for factor in (1, 2)
    ]
    # The simulated values are small whole numbers, which these constants suit.
    known = {"pareto": {"minimum": 0.5}, "normal_known_mean": {"mean": 0}}.get(name, example.get("known"))
    models = [
        define_model(name, known, prior) for prior in (example["prior"], "jeffreys", {"mixture": components})
    ]
    cases = [
        (model, simulate_periods(model.family, spread, 10, rng))
        for model in models
        for spread in (0, 0.2, 0.3, 1)
    ]
    cases += [(models[0], simulate_periods(models[0].family, 0, count, rng)) for count in (0, 1, 2)]
    fits = [PeriodFit(*case) for case in cases]
    series = {index: Series.from_periods(*case) for index, case in enumerate(cases)}

    expected_indexes = {index for index, fit in enumerate(fits) if fit.rejects_constant}
    assert 0 < len(expected_indexes) < len(fits)
    assert find_varying_series(series) == expected_indexes
    for index, model in compute_current_models(series).items():
        assert compute_quartile(model) == pytest.approx(compute_quartile(fits[index].current_model), rel=1e-9)
