"""Test where a request's estimated cost makes it run, and the bounds on large writes."""

import random

import pytest

from beliefdb import Client, importer, limits
from beliefdb.api import scheduler
from beliefdb.api.responses import Response
from beliefdb.auth.permissions import OWNER
from beliefdb.concurrency.lru_cache import ThreadSafeLRUCache
from beliefdb.errors import Invalid, TooLarge
from beliefdb.ledger import Ledger
from beliefdb.ledger.state_loader import StateLoader
from beliefdb.ledger.write.idempotency import WriteContext
from beliefdb.ledger.write.observe import Observation, ObserveCommand
from beliefdb.ledger.write.unit_of_work import StagedWrites, lock_stored_state
from beliefdb.stats.families.beta_binomial import BetaBinomial
from beliefdb.stats.families.delta_lognormal import DeltaLognormal
from beliefdb.stats.families.model import define_model
from beliefdb.store import Database
from tests.support.client import open_api

POOLED = 202


class RecordingPool:
    """Responds to every request with the status `POOLED`, without running it."""

    def run_request(self, environ, timeout_seconds, is_write, on_success=None):
        return Response({}, POOLED)


def define_regression(feature_count):
    known = {"features": [f"x{index}" for index in range(feature_count)]}
    return {"family": "linear_regression", "prior": "flat", "known": known}


def define_hypotheses(count):
    likelihoods = {outcome: {f"h{index}": 0.5 for index in range(count)} for outcome in "ab"}
    return {"family": "hypotheses", "prior": "flat", "known": {"likelihoods": likelihoods}}


@pytest.fixture(scope="module")
def pooled_api(tmp_path_factory):
    """Yield the client of an application with a pool, whose beliefs another application has written."""
    database = str(tmp_path_factory.mktemp("cost") / "beliefs.db")
    with open_api(database) as writer, open_api(database) as api:
        writer.observe_bulk(
            [{"belief": "small", "values": [1]}] * 2_000, create={"family": "beta_binomial", "prior": "flat"}
        )
        writer.create_belief("other")
        writer.create_belief("long-batch", "normal")
        writer.observe_batch("long-batch", values=[0.1234567890123] * 450_000, key="k")
        for name in ("wide", "wide-2"):
            writer.create_belief(name, **define_regression(limits.MAX_COLUMNS))
            writer.observe_batch(name, x=[[1] * limits.MAX_COLUMNS], y=[1])
        for name in ("revenue", "revenue-2"):
            writer.create_belief(name, "delta_lognormal", DeltaLognormal.example["prior"])
        writer.create_belief("narrow", **define_regression(3))
        for name in ("few-words", "many-words"):
            writer.create_belief(name, "dirichlet_multinomial", known={"size": 1e9})
            api.observe_batch(name, values=[f"w{index}" for index in range(200)])
        writer.observe_batch("many-words", values=[f"w{index}" for index in range(60_000)])
        writer.observe_batch("many-words", values=["w1"])
        api.app.context.scheduler.pool = RecordingPool()
        yield api


@pytest.mark.parametrize(
    ("path", "body", "is_pooled"),
    [
        ("/v1/beliefs/small", None, False),
        ("/v1/beliefs/small?half_life=1d", None, False),
        ("/v1/beliefs/small/probability?above=0.5", None, False),
        ("/v1/beliefs/small/history?include=surprise&limit=15", None, False),
        ("/v1/beliefs/small/history?include=hdi&limit=1000", None, True),
        ("/v1/beliefs/small/samples", None, False),
        ("/v1/beliefs/small/samples?n=1000000", None, True),
        ("/v1/beliefs/small/verify?limit=100", None, False),
        ("/v1/beliefs/small/verify", None, True),
        ("/v1/beliefs/small/export", None, False),
        ("/v1/beliefs/small/plot.svg", None, True),
        ("/v1/beliefs/long-batch/history", None, False),
        ("/v1/beliefs/long-batch/history?include=surprise", None, True),
        ("/v1/beliefs/long-batch/history/1", None, True),
        ("/v1/beliefs/long-batch/batches", None, True),
        ("/v1/beliefs/long-batch/verify", None, True),
        ("/v1/beliefs/long-batch/export", None, True),
        ("/v1/beliefs/long-batch/redactions", {"version": 1}, True),
        ("/v1/beliefs/narrow/history", None, False),
        ("/v1/beliefs/wide?include=distribution", None, False),
        ("/v1/beliefs/wide?include=frequentist", None, True),
        ("/v1/beliefs/wide/history", None, True),
        ("/v1/beliefs/wide/penalized?penalty=l1&strength=1", None, True),
        ("/v1/beliefs/wide/export", None, True),
        ("/v1/beliefs?prefix=narrow", None, False),
        ("/v1/beliefs?prefix=wide", None, True),
        ("/v1/beliefs", {"name": "new", **define_hypotheses(limits.MAX_HYPOTHESES)}, True),
        ("/v1/beliefs/small/observations", {"values": [1]}, False),
        ("/v1/beliefs/small/observations", {"values": [1] * 100_000}, True),
        ("/v1/beliefs/wide/observations", {"x": [[1] * 200], "y": [1]}, False),
        ("/v1/beliefs/wide/observations?include=surprise", {"x": [[1] * 200], "y": [1]}, True),
        ("/v1/beliefs/few-words/observations", {"values": ["w1"]}, False),
        ("/v1/beliefs/many-words/observations", {"values": ["w1"]}, True),
        ("/v1/observations", {"batches": [{"belief": "other", "values": [1]}] * 1_000}, False),
        (
            "/v1/observations",
            {"batches": [{"belief": "new", "values": ["a"]}] * 50, "create": define_hypotheses(500)},
            True,
        ),
        ("/v1/comparisons", {"beliefs": ["small", "other"]}, False),
        ("/v1/comparisons", {"prefix": "revenue"}, True),
        ("/v1/choices", {"prefix": "revenue"}, False),
        ("/v1/choices?include=propensity", {"prefix": "revenue"}, True),
        ("/v1/comparisons", {"beliefs": ["wide", "wide-2"]}, True),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_cost_decides_between_worker_and_pool(pooled_api, path, body, is_pooled):
    response = pooled_api.send_request("GET" if body is None else "POST", path, body)
    assert response.status_code in ((POOLED,) if is_pooled else (200, 201)), response.text


def test_belief_that_was_far_slower_than_its_estimate_moves_to_the_pool(pooled_api, monkeypatch):
    for name in ("slow", "fast"):
        pooled_api.create_belief(name, **define_regression(limits.MAX_COLUMNS))
    with monkeypatch.context() as patch:
        patch.setattr(scheduler, "_MAX_MEASURED_SECONDS", 0)
        pooled_api.get_belief("slow")
    pooled_api.get_belief("slow", status=POOLED)
    pooled_api.get_belief("fast")


def test_hot_routes_make_no_query_for_their_estimates(api, monkeypatch):
    api.create_belief()
    api.observe_batch(values=[1])
    fetched_names = []
    get_row = api.app.ledger.reader.get_row
    monkeypatch.setattr(
        api.app.ledger.reader, "get_row", lambda name: fetched_names.append(name) or get_row(name)
    )
    api.observe_batch(values=[1])
    assert fetched_names == []
    api.get_belief()
    assert fetched_names == ["b"]


def test_bulk_request_that_would_store_too_much_is_rejected_before_any_batch_is_read(local):
    local.create("b", **define_hypotheses(limits.MAX_HYPOTHESES))
    batches = [{"belief": "b", "values": ["not an outcome"]}] * 100
    with pytest.raises(TooLarge, match=r"size in the database is 238\.4 MiB; expected at most 64 MiB"):
        local.observe_many(batches)


def test_import_splits_requests_that_are_too_large_and_validates_all_before_writing(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BULK_STORED_BYTES", 20_000)
    rng = random.Random(1)
    lines = [
        "date,x0,x1,y",
        *(f"2026-01-{day:02},{rng.random()},{rng.random()},{day}" for day in range(1, 32)),
    ]
    path = tmp_path / "rows.csv"
    options = importer.ImportOptions(belief="b", date="date", **define_regression(2))
    with Client.local(tmp_path / "beliefs.db") as client:
        path.write_text("\n".join([*lines, "2026-02-01,1e200,1,1"]))
        with pytest.raises(Invalid, match="line 33"):
            importer.import_file(client, path, options)
        assert list(client.beliefs()) == []
        path.write_text("\n".join(lines))
        importer.import_file(client, path, options)
        assert client.get("b").totals["n"] == 31


def test_pages_end_early_at_their_cost_limit_and_lose_nothing(local, monkeypatch):
    names = [f"b{index}" for index in range(9)]
    local.observe_many(
        [{"belief": name, "values": [1]} for name in names + ["b0"] * 20],
        create={"family": "beta_binomial", "prior": "flat"},
    )
    monkeypatch.setattr(limits, "MAX_PAGE_MICROSECONDS", 300)
    assert len(local.session.get_json(dict, "/v1/beliefs")["beliefs"]) < len(names)
    assert len(local.session.get_json(dict, "/v1/beliefs/b0/history")["entries"]) < 22
    assert [belief.name for belief in local.beliefs()] == names
    assert [entry.version for entry in local.history("b0")] == list(range(22))


def test_history_is_computed_without_a_read_connection(api, monkeypatch):
    api.create_belief()
    api.observe_batch(values=[1])
    open_reads = []
    open_read_counts = []
    run_read, summarize_posterior = Database.run_read, BetaBinomial.summarize_posterior

    def run_tracked_read(database, callback):
        open_reads.append(callback)
        try:
            return run_read(database, callback)
        finally:
            open_reads.pop()

    def summarize_and_record(*arguments):
        open_read_counts.append(len(open_reads))
        return summarize_posterior(*arguments)

    monkeypatch.setattr(Database, "run_read", run_tracked_read)
    monkeypatch.setattr(BetaBinomial, "summarize_posterior", summarize_and_record)
    api.get_history(include="surprise")
    api.get_json("/v1/beliefs/b/history/1")
    assert set(open_read_counts) == {0}


@pytest.mark.parametrize("concurrent_key", [None, "other", "staged"])
def test_staged_write_is_applied_again_if_its_belief_changed(api, database, concurrent_key):
    api.create_belief()
    model = define_model("beta_binomial", None, "flat")
    observation = Observation({"successes": 1, "trials": 2, "key": "staged"})
    command = ObserveCommand.from_observation("b", model, observation, WriteContext(OWNER))
    ledger = Ledger(database)
    stored = ledger.database.run_write(lambda transaction: lock_stored_state(transaction, [command]))
    staged = StagedWrites(ledger.reader.record_source, StateLoader(), [command], stored)
    if concurrent_key:
        api.observe_batch(successes=1, trials=2, key=concurrent_key)
    ((result, _),) = ledger.database.run_write(staged.save_writes)
    ledger.close()
    assert result.replayed == (concurrent_key == "staged")
    assert api.get_belief()["totals"]["trials"] == (4 if concurrent_key == "other" else 2)
    assert api.verify_belief()["ok"]


def test_cache_keeps_a_value_that_exceeds_its_capacity():
    cache = ThreadSafeLRUCache(10, len)
    cache.put("small", "x")
    cache.put("large", "x" * 11)
    assert cache.get("large") == "x" * 11
    assert cache.get("small") is None
