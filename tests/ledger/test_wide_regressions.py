"""Test the storage, the corrections and the limits of regressions with many features."""

import numpy as np
import pytest

from beliefdb.stats.families import linear_regression


def create_regression(api, feature_count, name="b"):
    prior = {"mean": [0] * feature_count, "precision": 1, "shape": 2, "scale": 1}
    api.create_belief(
        name, "linear_regression", prior, known={"features": list(map(str, range(feature_count)))}
    )


def build_batch(rows):
    return {"x": rows[:, :-1].tolist(), "y": rows[:, -1].tolist()}


@pytest.mark.parametrize("batch_size", [1, 4])
def test_storage_grows_with_the_rows(api, other_api, sql, batch_size):
    create_regression(api, 50)
    rows = np.random.default_rng(1).normal(size=(120, 51))
    api.observe_bulk([build_batch(batch) | {"belief": "b"} for batch in np.split(rows, 120 // batch_size)])
    [(history_bytes,)] = sql("SELECT SUM(LENGTH(entry) + LENGTH(statistics)) FROM history")
    [(payload_bytes,)] = sql("SELECT SUM(LENGTH(batch)) FROM payloads")
    assert (history_bytes + payload_bytes) / 120 < 10_000
    create_regression(api, 50, "whole")
    expected = api.observe_batch("whole", **build_batch(rows))
    assert other_api.get_belief()["posterior"] == expected["posterior"]


def test_corrected_chain_verifies_and_has_exact_totals(api, other_api, cli, tmp_path):
    create_regression(api, 12)
    rng = np.random.default_rng(1)
    batches = [rng.normal(size=(row_count, 13)) for row_count in (1, 3, 20, 1, 2, 1)]
    for index, rows in enumerate(batches[:5]):
        api.observe_batch(key=str(index), **build_batch(rows))
    for version in (1, 2, 3):
        api.redact_entry(version)
    api.observe_batch(status=200, key="0", **build_batch(batches[0]))
    api.retract_batch(2)
    api.observe_batch(key="3", replace=True, **build_batch(batches[5]))
    cli("purge", "b", "--version=5", "--yes", "--no-wipe")

    create_regression(api, 12, "whole")
    expected = api.observe_batch("whole", **build_batch(np.vstack([batches[0], batches[2], batches[5]])))
    for view in ({}, {"since": "2000-01"}):
        assert other_api.get_belief(**view)["posterior"] == expected["posterior"]
    assert api.verify_belief()["ok"]
    assert '""0,12"":' in api.export_belief(format="csv").decode()
    export = api.export_belief()
    assert not any(repr(value).encode() in export for value in np.vstack(batches[:3]).ravel().tolist())
    (tmp_path / "b.jsonl").write_bytes(export)
    cli("restore", "b.jsonl", database="restored.db")
    assert cli("export", "b", database="restored.db").encode() == export


@pytest.mark.parametrize("feature_count", [3, 12])
def test_views_of_a_long_history_follow_writes_and_retractions(api, feature_count):
    create_regression(api, feature_count)
    rows = np.random.default_rng(1).normal(size=(300, feature_count + 1))
    days = np.arange(300)
    dates = np.datetime_as_string(np.datetime64("2020-01-01") + days.astype("timedelta64[D]")).tolist()
    batches = [
        build_batch(row[None]) | {"belief": "b", "observed_at": date}
        for row, date in zip(rows, dates, strict=True)
    ]
    view = {"until": dates[-1], "half_life": "30d"}
    api.observe_bulk(batches[:280])
    api.get_belief(**view)
    api.observe_bulk(batches[280:])
    api.retract_batch(271)
    is_included = (days != 270) & (days < 299)
    for query, weights in [
        (view, 2 ** ((days - 299) / 30)),
        ({"since": dates[9], "until": dates[-1]}, days >= 9),
    ]:
        expected = (rows[:, :-1].T * weights * is_included) @ rows[:, :-1]
        assert api.get_belief(**query)["totals"]["xx"] == pytest.approx(expected, abs=1e-11)
    assert api.verify_belief()["ok"]


def test_too_many_samples_are_rejected_before_a_solve(api, monkeypatch):
    create_regression(api, 12)
    api.observe_bulk([{"belief": "b", "x": [[1] * 12], "y": [1]}] * 2)
    monkeypatch.delattr(linear_regression.LinearRegression, "_solve_posterior")
    assert "13,000,000 numbers" in str(api.get_json("/v1/beliefs/b/samples", 413, n=1_000_000))
