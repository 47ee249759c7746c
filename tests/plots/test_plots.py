"""Test the data and the text of the figures."""

from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import stats

from beliefdb.errors import Invalid
from beliefdb.plots.canvas import Canvas
from beliefdb.stats.families import FAMILIES

PLOT_KINDS = ["update", "trajectory", "sequence", "predictive", "priors"]
HISTORY_PLOT_KINDS = ["trajectory", "sequence"]
# Each case is a family, a prior and a batch.
EXTREME_POSTERIORS = {
    "very narrow": ("beta_binomial", "jeffreys", {"successes": 3e14, "trials": 1e15}),
    "concentrated at one": ("beta_binomial", "jeffreys", {"successes": 1e15, "trials": 1e15}),
    "unbounded density": ("beta_binomial", {"alpha": 1e-6, "beta": 1e-6}, {"values": []}),
    "concentrated at zero": ("gamma_poisson", {"shape": 1e-3, "rate": 1e-3}, {"events": 0, "exposure": 2}),
    "improper": ("normal", "flat", {"values": [1]}),
    "no mean": ("lognormal", "jeffreys", {"values": [1e-20, 1e20]}),
    "large location": ("normal", "jeffreys", {"n": 1e12, "mean": 1e99, "sd": 1}),
    "minimum date": ("gamma_exponential", "flat", {"values": [1e-99], "observed_at": "0001-01-01"}),
}


@pytest.fixture
def rendered_axes(monkeypatch):
    """Return a list that receives the axes of each figure when it is encoded."""
    recorded_axes = []
    encode_image = Canvas.encode_image

    def record_and_encode(canvas, image_format):
        recorded_axes.append(canvas.axes)
        return encode_image(canvas, image_format)

    monkeypatch.setattr(Canvas, "encode_image", record_and_encode)
    return recorded_axes


def get_line_data(axes, label):
    """Return the x and y values of the line with `label`."""
    return next(line for line in axes.lines if line.get_label() == label).get_data()


def get_svg_texts(figure):
    root = ElementTree.fromstring(figure.data)
    return [element.text for element in root.iter("{http://www.w3.org/2000/svg}text")]


def test_update_plot_matches_reference_densities(local, rendered_axes):
    local.create("b", "beta_binomial", {"alpha": 2, "beta": 10})
    local.observe("b", successes=8, trials=20)
    local.plot("b")
    axes = rendered_axes[0]
    for label, expected in (("prior", stats.beta(2, 10)), ("posterior", stats.beta(10, 22))):
        x, y = get_line_data(axes, label)
        assert y == pytest.approx(expected.pdf(x))
    x, y = get_line_data(axes, "likelihood, scaled")
    assert x[y.argmax()] == pytest.approx(0.4, abs=0.005)
    mle_x, _ = get_line_data(axes, "MLE")
    assert mle_x[0] == 0.4


def test_trajectory_is_indexed_by_version_or_time_and_marks_corrections(local, rendered_axes):
    local.create("b", "beta_binomial", "flat")
    for month, successes in (("2026-03", 8), ("2026-01", 0), ("2026-02", 5)):
        local.observe("b", successes=successes, trials=8, observed_at=month)
    local.retract("b", 3)
    for by in ("version", "time"):
        assert "correction" in get_svg_texts(local.plot("b", "trajectory", by=by))
    _, means_by_version = get_line_data(rendered_axes[0], "estimate")
    assert means_by_version == pytest.approx([1 / 2, 9 / 10, 9 / 18, 14 / 26, 9 / 18])
    _, means_by_time = get_line_data(rendered_axes[1], "estimate")
    assert means_by_time == pytest.approx([1 / 10, 9 / 18])


def test_long_trajectory_is_subsampled_and_includes_last_point(local, rendered_axes):
    batches = [
        {"belief": "b", "values": [index > 3000], "observed_at": f"{2000 + index}-01"}
        for index in range(5000)
    ]
    local.observe_many(batches, create={"family": "beta_binomial", "prior": "flat"})
    for by in ("version", "time"):
        local.plot("b", "trajectory", by=by)
        _, means = get_line_data(rendered_axes[-1], "estimate")
        assert len(means) == 100
        assert means[-1] == pytest.approx(2000 / 5002)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_supports_every_plot_kind(local, rendered_axes, family):
    example = FAMILIES[family].example
    local.create("b", family, example["prior"], known=example.get("known"))
    local.observe("b", **example["batch"])
    for kind in PLOT_KINDS:
        options = {"x": [1, 2]} if (family, kind) == ("linear_regression", "predictive") else {}
        assert local.plot("b", kind, format="png", width=320, **options).data.startswith(b"\x89PNG")
        assert rendered_axes[-1].has_data()


@pytest.mark.parametrize("case", EXTREME_POSTERIORS)
def test_extreme_posterior_is_legible(local, rendered_axes, case):
    family, prior, batch = EXTREME_POSTERIORS[case]
    local.create("b", family, prior)
    belief = local.observe("b", **batch)
    for kind in PLOT_KINDS:
        options = {"by": "time"} if kind in HISTORY_PLOT_KINDS else {}
        texts = get_svg_texts(local.plot("b", kind, **options))
        assert not {"nan", "inf"} & set(texts)
        assert ("is improper" in " ".join(texts)) == (not belief.proper)
    if case == "very narrow":
        axes = rendered_axes[0]
        x, y = get_line_data(axes, "posterior")
        width_at_half_maximum = np.ptp(x[y > y.max() / 2])
        assert width_at_half_maximum > np.ptp(axes.get_xlim()) / 10
        assert len({label.get_text() for label in axes.get_xticklabels()}) > 1


def test_user_text_is_rendered_literally(local):
    labels = ["<img src=x onerror=1>", "$\\frac$", "=1+1", "敗血症", "_first"]
    belief_name = labels[1]
    local.create(belief_name, "dirichlet_multinomial", "flat", known={"size": 9})
    local.observe(belief_name, values=[*labels, "a\x00b"])
    for kind in ("update", "trajectory"):
        assert set(labels) <= {text.strip("\u200b") for text in get_svg_texts(local.plot(belief_name, kind))}
        assert local.plot(belief_name, kind, format="png").data


@pytest.mark.parametrize("belief_count", [2, 12, 200])
def test_comparison_and_ranking_plots_accept_any_belief_count(local, rendered_axes, belief_count):
    batches = [
        {"belief": f"ward:{index}", "successes": 5 + index % 2 * 40, "trials": 100}
        for index in range(belief_count)
    ]
    local.observe_many(batches, create={"family": "beta_binomial", "prior": "flat"})
    has_belief_labels = "1" in get_svg_texts(local.plot_comparison(prefix="ward:"))
    assert has_belief_labels == (belief_count < 200)
    local.plot_ranking(prefix="ward:")
    raw_values, _ = get_line_data(rendered_axes[-1], "raw")
    assert list(raw_values) == [unit.raw for unit in local.rank(prefix="ward:").units]


def test_option_of_another_plot_kind_is_rejected(local):
    local.create("b", "beta_binomial", "flat")
    with pytest.raises(Invalid, match="trials is for kind=predictive"):
        local.plot("b", trials=5)


def test_priors_plot_labels_each_prior_with_its_hyperparameters(local):
    local.create("b", "beta_binomial", "flat")
    assert "1: alpha 2, beta 2" in get_svg_texts(local.plot("b", "priors", priors=[{"alpha": 2, "beta": 2}]))


def test_trajectory_with_half_life_decays_each_point_from_its_own_time(local, rendered_axes):
    local.create("b", "beta_binomial", "flat")
    successes_by_year = {2001: 10, 2002: 30, 2010: 80}
    for year, successes in successes_by_year.items():
        local.observe("b", successes=successes, trials=100, observed_at=f"{year}-01")
    local.plot("b", "trajectory", half_life="1y")
    beliefs = [
        local.get("b", half_life="1y", until=f"{year}-01-01T00:00:00.001Z") for year in successes_by_year
    ]
    _, means = get_line_data(rendered_axes[0], "estimate")
    assert means == pytest.approx([belief.estimates["p"].mean for belief in beliefs])


@pytest.mark.parametrize("prior", ['"flat", "junk": 1', '"flat"}', "flat", ""])
def test_prior_plot_rejects_query_value_that_is_not_one_json_value(api, prior):
    problem = api.get_json("/v1/priors/plot.svg", 422, family="beta_binomial", prior=prior)
    assert "prior is not JSON" in problem["detail"]


def test_funnel_plot_names_only_unusual_units(local):
    successes_by_name = {"north": 15, "south": 18, "east": 13, "west": 16, "central": 14, "harbor": 150}
    local.observe_many(
        [{"belief": name, "successes": count, "trials": 200} for name, count in successes_by_name.items()],
        create={"family": "beta_binomial", "prior": "flat"},
    )
    texts = get_svg_texts(local.plot_ranking(list(successes_by_name), kind="funnel"))
    assert successes_by_name.keys() & set(texts) == {"harbor"}
