"""Test the mapping of columns to batch fields, and the import command."""

import csv
import io
import json

import pytest
from click.testing import CliRunner

from beliefdb.cli import main
from beliefdb.errors import Invalid, NotFound
from beliefdb.importer import ColumnMappingError
from beliefdb.stats.families import FAMILIES


def format_example_csv(example):
    """Return a family's example batch as CSV text whose columns need no mapping."""
    columns = {}
    for field, value in example["batch"].items():
        if isinstance(value, dict):
            columns |= {component: [number] for component, number in value.items()}
        elif isinstance(value, list) and isinstance(value[0], list):
            columns |= dict(zip(*example["known"].values(), zip(*value, strict=True), strict=True))
        else:
            columns[field] = value if isinstance(value, list) else [value]
    text = io.StringIO()
    csv.writer(text).writerows([columns, *zip(*columns.values(), strict=True)])
    return text.getvalue()


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_imports_idempotently_and_supports_withdrawal(run_import, local, family):
    example = FAMILIES[family].example
    for name in ("b", "posted"):
        empty_belief = local.create(name, family, example["prior"], known=example.get("known"))
    observed_belief = local.observe("posted", **example["batch"])
    for _ in range(2):
        run_import(format_example_csv(example), family=None, prior=None)
        assert local.get("b").posterior == observed_belief.posterior
        assert local.get("b").version == 1
    run_import(format_example_csv(example), family=None, prior=None, observed_at="2020-01", replace=True)
    assert local.get("b").posterior == observed_belief.posterior
    assert local.get("b", since="2021-01").posterior == empty_belief.posterior


CATEGORY_OPTIONS = {"family": "dirichlet_multinomial", "known": {"size": 5}}


@pytest.mark.parametrize(
    ("text", "options", "expected_totals"),
    [
        ("Died\nyes\nNo\nTRUE\n0\n1.0", {"map": ["values=died"]}, {"successes": 3, "trials": 5}),
        ("values\nH\nT\nH", {"true": ["h"], "false": ["t"]}, {"successes": 2, "trials": 3}),
        ("heads\n3\n4", {"map": ["successes=heads", "trials=10"]}, {"successes": 7, "trials": 20}),
        ("successes,failures\n3,4", {}, {"successes": 3, "trials": 7}),
        ("arm,values\na,1\nb,1\nc,0", {"where": ["arm=a", "arm=C"]}, {"successes": 1, "trials": 2}),
        ("values,exposure\n3,1.5\n1,2", {"family": "gamma_poisson"}, {"events": 4, "exposure": 3.5}),
        (
            "weeks,relapsed\n6,1\n7,0\n9,0",
            {"family": "gamma_exponential", "map": ["values=weeks", "event=relapsed"]},
            {"events": 1, "exposure": 22},
        ),
        (
            "word,n\nthe,5\ntotal,7\nof,2",
            CATEGORY_OPTIONS | {"map": ["category=word", "counts=n"]},
            {"n": 7, "counts": {"the": 5, "of": 2}},
        ),
        (
            "values\ntotal\nvalues\nnone",
            CATEGORY_OPTIONS,
            {"n": 3, "counts": {"total": 1, "values": 1, "none": 1}},
        ),
        (
            "Worse,Same\n1,2\n3,4",
            CATEGORY_OPTIONS | {"map": ["counts=Worse", "counts.ok=Same"]},
            {"n": 10, "counts": {"Worse": 4, "ok": 6}},
        ),
        (
            "mg,y\n2,3",
            {
                "family": "linear_regression",
                "known": {"features": ["one", "dose"]},
                "map": ["one=1", "dose=mg"],
            },
            {"n": 1, "xx": [[1, 2], [2, 4]], "xy": [3, 6], "yy": 9},
        ),
    ],
)
def test_columns_map_to_batch_fields(run_import, local, text, options, expected_totals):
    run_import(text, **options)
    assert run_import(text, **options).counted == 0
    assert local.get("b").totals == expected_totals


def test_invalid_options_are_rejected(run_import, local):
    local.create("b", "gamma_poisson", "flat")
    for error_class, options, message in (
        (Invalid, {}, "is of the family gamma_poisson"),
        (Invalid, {"map": ["sucesses=values"]}, 'did you mean "successes"'),
        (Invalid, {"map": ["successes=values"]}, "needs successes and trials"),
        (Invalid, {"prior": None}, "give both"),
        (NotFound, {"belief": "c", "family": None, "prior": None}, "give --family and --prior"),
    ):
        with pytest.raises(error_class, match=message):
            run_import("values\n1", **options)


def test_import_command_reads_standard_input_and_prints_report(tmp_path):
    def run_command(*extra_arguments):
        arguments = ["import", "-", "--belief=b", "--family=beta_binomial", "--prior=flat", *extra_arguments]
        arguments += ["--suppressed=skip", f"--database={tmp_path}/b.db"]
        text = "successes,trials\n1,2\n*,3\n"
        return CliRunner().invoke(main, arguments, text, catch_exceptions=False).stdout

    assert "Would count 1 row, as 1 batch to 1 belief (1 new)" in run_command("--dry-run")
    assert 'Left out 1 (marked "*"): line 3' in run_command()
    assert json.loads(run_command("--json"))["already_counted"] == 1


def test_repeated_single_valued_flag_is_usage_error():
    result = CliRunner().invoke(main, ["import", "-", "--belief=b", "--date=a", "--date", "b"])
    assert result.exit_code == 2
    assert "--date is given 2 times" in result.stderr


def test_repeated_by_joins_labels(run_import, local):
    run_import("site,arm,values\nX,A/1,1\nX,B,0\nY,B,1\n", by=["site", "arm"])
    assert [belief.name for belief in local.beliefs()] == ["b:X:A-1", "b:X:B", "b:Y:B"]


def test_unused_exclude_is_reported_for_wide_table(run_import):
    text = "day,A,B,Total\n2026-01-01,1,0,1\n"
    assert run_import(text, wide=True, date="day", exclude=["B", "Typo"]).excludes_unused == ["Typo"]


def test_column_mapping_error_names_the_required_fields(run_import):
    with pytest.raises(ColumnMappingError, match=r"needs successes and trials.*--map FIELD=COLUMN\. Line 1"):
        run_import("deaths,births\n1,2")
