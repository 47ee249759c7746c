"""Drive every question, figure and import for each registered family, knowing only what it publishes."""

import json
import math

import pytest

from beliefdb import importer
from beliefdb.stats.families import FAMILIES, SEPARABLE_CLASSES

UNIT_NAMES = ["unit:a", "unit:b", "unit:c"]
SEPARABLE_FAMILIES = [name for name, family in FAMILIES.items() if issubclass(family, SEPARABLE_CLASSES)]


def create_units(client, family):
    """Create units with different amounts of the family's example data, and return the last."""
    example = FAMILIES[family].example
    batch = {
        field: value * 5 if isinstance(value, list) else value for field, value in example["batch"].items()
    }
    for month_count, name in enumerate(UNIT_NAMES, 2):
        client.create(name, family, example["prior"], known=example.get("known"))
        for month in range(1, month_count + 1):
            belief = client.observe(name, observed_at=f"2024-{month:02}-01", **batch)
    return belief


def assert_contains(interval, value):
    low, high = interval
    assert low <= value <= high


@pytest.mark.parametrize("family", [name for name in FAMILIES if name != "hypotheses"])
def test_questions_about_each_parameter_agree(local, family):
    name = create_units(local, family).name
    belief = local.get(name, include=["hdi", "frequentist", "map"])
    for parameter, estimate in belief.estimates.items():
        view = {"parameter": parameter}
        low, high = estimate.interval
        assert local.probability(name, above=low, below=high, **view) == pytest.approx(0.95)
        assert local.quantiles(name, [0.5], **view) == pytest.approx([estimate.median])
        samples = local.samples(name, 400, seed=0, **view)[parameter]
        assert 160 < sum(sample < estimate.median for sample in samples) < 240
        density = local.density(name, **view)
        assert_contains((density.x[0], density.x[-1]), estimate.median)
        assert_contains(estimate.hdi[-1], estimate.mode)
        assert belief.distribution(parameter).cdf(high) == pytest.approx(0.975)
        comparison = local.compare(UNIT_NAMES[:2], **view)
        assert math.fsum(result.probability_best for result in comparison.results) == pytest.approx(1)
        assert set(local.choose(UNIT_NAMES, n=50, seed=0, **view).choices) == set(UNIT_NAMES)


@pytest.mark.parametrize("family", SEPARABLE_FAMILIES)
def test_questions_about_time_answer_under_both_models(local, family):
    belief = create_units(local, family)
    name, (parameter, estimate) = belief.name, next(iter(belief.estimates.items()))
    assert local.trend(name).current.interval == pytest.approx(estimate.interval)
    for model in ("constant", "dynamic"):
        trend = local.trend(name, model=model)
        assert (trend.model, trend.parameter) == (model, parameter)
        assert_contains(trend.periods[-1].predictive_interval, trend.periods[-1].mle)
        assert_contains(trend.periods[-1].estimate.interval, trend.current.median)
        assert local.entry(name, belief.version, include=["surprise"], model=model).log_evidence > -200
        assert trend.periods[-1].surprise > 0.2
        assert local.changepoint(name, model=model).log_bayes_factor < 1
        (samples,) = local.samples(name, 400, seed=0, of="predictive", model=model).values()
        low, high = local.predict(name, model=model).interval
        assert sum(low <= sample <= high for sample in samples) > 360
    decayed = local.get(name, half_life="30d", until="2024-05-01").estimates[parameter]
    assert decayed.interval[1] - decayed.interval[0] > estimate.interval[1] - estimate.interval[0]


@pytest.mark.parametrize("family", SEPARABLE_FAMILIES)
def test_questions_about_priors_give_valid_priors(local, family):
    belief = create_units(local, family)
    known, (parameter, estimate) = belief.known, next(iter(belief.estimates.items()))
    statement = {"sample_size": 400} if "kappa" in belief.prior else {}
    if "nonzero_probability" in belief.estimates:
        statement["nonzero_probability"] = 0.4
    elicited = local.elicit(family, known=known, interval=estimate.interval, **statement).prior
    preview = local.preview(family, elicited, known=known)
    assert preview.estimates[parameter].interval == pytest.approx(estimate.interval)

    robust = local.elicit(family, known=known, interval=estimate.interval, robust=0.2, **statement).prior
    fit, ranking = local.fit_prior(prefix="unit:"), local.rank(prefix="unit:")
    priors = [robust, fit.prior, fit.predictive_prior, ranking.prior, *FAMILIES[family].presets]
    for scenario in local.what_if(belief.name, priors=priors):
        assert_contains(estimate.interval, scenario.estimates[parameter].median)
    assert [unit.unusual for unit in ranking.units] == [False] * len(UNIT_NAMES)
    assert_contains(estimate.interval, ranking.units[0].shrunk)


@pytest.mark.parametrize("family", SEPARABLE_FAMILIES)
def test_figures_of_several_beliefs_and_of_priors_are_drawn(local, family):
    """The figures of one belief are in tests/plots, and the forms are in tests/web."""
    belief = create_units(local, family)
    figures = [
        local.plot_comparison(UNIT_NAMES),
        local.plot_ranking(UNIT_NAMES),
        local.plot_ranking(UNIT_NAMES, kind="funnel"),
        local.plot_prior(family, belief.prior, known=belief.known, parameter=list(belief.estimates)[-1]),
    ]
    for figure in figures:
        assert b">nan<" not in figure.data
        assert b"nothing to draw" not in figure.data


@pytest.mark.parametrize("family", SEPARABLE_FAMILIES)
def test_import_equals_observing(local, tmp_path, family):
    example = FAMILIES[family].example
    columns = [value if isinstance(value, list) else [value] for value in example["batch"].values()]
    rows = [",".join(map(json.dumps, row)) for row in zip(*columns, strict=True)]
    path = tmp_path / "data.csv"
    path.write_text("\n".join([",".join(example["batch"]), *rows]))
    definition = {"family": family, "prior": example["prior"], "known": example.get("known")}
    importer.import_file(local, path, importer.ImportOptions(belief="imported", **definition))
    local.create("observed", **definition)
    assert local.get("imported").posterior == local.observe("observed", **example["batch"]).posterior
    assert local.verify("imported").ok
