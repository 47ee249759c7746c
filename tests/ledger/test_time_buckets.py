"""Compare windows, periods and decayed views of indexed histories with sums over the batches themselves."""

import random
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from beliefdb import limits
from beliefdb.errors import StartupError
from beliefdb.ledger.read import period_loader
from beliefdb.store import Database, Queries, time_buckets
from beliefdb.store.migration import upgrade_database
from beliefdb.store.timeline import TimelineQueries
from beliefdb.validation import timestamps
from tests.support.client import open_api

TEMPLATE = {"family": "beta_binomial", "prior": "flat"}
# Times cluster around the end of a year, the epoch and a leap day, at every scale of the tree.
CENTERS = (
    datetime(2025, 1, 1, tzinfo=UTC),
    datetime(1970, 1, 1, tzinfo=UTC),
    datetime(2024, 2, 29, tzinfo=UTC),
)
SCALES_IN_MICROSECONDS = 3, 10**3, 10**6, 10**8, 10**10, 10**12, 10**14


@pytest.fixture
def small_buckets(monkeypatch):
    monkeypatch.setattr(time_buckets, "UPDATE_INTERVAL", 8)
    monkeypatch.setattr(time_buckets, "MAX_UNSPLIT_BATCHES", 3)


def draw_time(rng):
    scale = rng.choice(SCALES_IN_MICROSECONDS)
    return rng.choice(CENTERS) + timedelta(microseconds=rng.randint(-scale, scale))


def write_random_batches(api, rng, batches_by_key, count, draw_time=draw_time):
    """Add or replace `count` batches and retract one, and record the result in `batches_by_key`."""
    batches = []
    for key in rng.sample(range(120), count):
        time, successes = draw_time(rng), rng.randrange(1000)
        batches_by_key[str(key)] = time, successes
        batch = {"successes": successes, "trials": 1000, "observed_at": time.isoformat()}
        batches.append({"belief": "b", "key": str(key), "replace": True, **batch})
    receipts = api.observe_bulk(batches, create=TEMPLATE)
    del batches_by_key[batches[0]["key"]]
    return api.retract_batch(receipts["receipts"][0]["version"])["version"]


def test_windows_are_exact_after_late_data_replacements_and_retractions(api, cli, small_buckets):
    rng = random.Random(1)
    batches_by_key, batches_by_version = {}, {}
    for _ in range(12):
        version = write_random_batches(api, rng, batches_by_key, rng.choice([2, 9, 60]))
        batches_by_version[version] = list(batches_by_key.values())
        for _ in range(8):
            past_version = rng.choice([version, rng.choice(list(batches_by_version))])
            since, until = sorted([draw_time(rng), draw_time(rng)])
            included = [count for time, count in batches_by_version[past_version] if since <= time < until]
            belief = api.get_belief(version=past_version, since=since.isoformat(), until=until.isoformat())
            assert belief["totals"] == {"successes": sum(included), "trials": 1000 * len(included)}
        assert api.verify_belief()["ok"]
    cli("export", "--all", "-o", "all.jsonl")
    cli("restore", "all.jsonl", database="copy.db")
    cli("verify", "--all", database="copy.db")


@pytest.mark.parametrize("span", [timedelta(seconds=3), timedelta(hours=5), timedelta(days=400)])
def test_periods_from_buckets_equal_periods_from_a_scan(database, api, small_buckets, monkeypatch, span):
    monkeypatch.setattr(limits, "MAX_AUTOMATIC_PERIODS", 10)
    rng = random.Random(2)
    for _ in range(3):
        write_random_batches(api, rng, {}, 50, lambda rng: CENTERS[1] + span * rng.uniform(-1, 1))
    since = (CENTERS[1] - span / 3).isoformat()
    queries = [{}, {"since": since}, {"period": "week"}, {"period": "month", "since": since}]

    def ask_questions(client):
        trends = [client.get_json("/v1/beliefs/b/trend", **query) for query in queries]
        return (
            trends,
            client.get_json("/v1/beliefs/b/predictive"),
            client.get_json("/v1/beliefs/b/changepoint"),
        )

    from_buckets = ask_questions(api)
    monkeypatch.setattr(
        period_loader,
        "load_period_pages",
        lambda database, head, window, *_: (
            "instant",
            period_loader.iter_active_batches(database, head, window),
        ),
    )
    with open_api(database) as scanning_api:
        assert ask_questions(scanning_api) == from_buckets


@pytest.mark.parametrize("view", [{"half_life": "7s"}, {"half_life": "90s", "last": "10min"}])
def test_extended_decayed_sum_equals_a_new_one_and_the_definition(database, api, monkeypatch, view):
    rng = random.Random(3)
    now = CENTERS[0]
    monkeypatch.setattr(timestamps, "get_current_time", lambda: now)
    half_life = timedelta(seconds=int(view["half_life"][:-1]))
    max_age = timedelta(minutes=10) if "last" in view else limits.MAX_HALF_LIVES * half_life
    batches_by_key = {}
    with open_api(database) as writer:
        for step in range(40):
            now += timedelta(seconds=rng.choice([0, 0.3, 20, 400, 5000]))
            if step % 3 != 1:
                write_random_batches(
                    writer,
                    rng,
                    batches_by_key,
                    5,
                    lambda rng, now=now: now + rng.uniform(-1.2, 0.2) * max_age,
                )
            # A list starts its sums from whole histories, and a single read from a scan of the window.
            totals = api.get_json("/v1/beliefs", **view)["beliefs"][0]["totals"]
            assert totals == writer.get_belief(**view)["totals"]
            expected = Counter()
            for time, successes in batches_by_key.values():
                if timedelta(0) <= now - time <= max_age:
                    weight = 2 ** ((time - now) / half_life)
                    expected.update(successes=weight * successes, trials=weight * 1000)
            for field in totals:
                assert totals[field] == pytest.approx(expected[field], rel=1e-12, abs=0)
            assert totals == writer.get_belief(**view, as_of=now.isoformat())["totals"]


def test_batch_dated_after_an_empty_decayed_window_enters_and_leaves_it(api, monkeypatch):
    def get_trials_after(minutes):
        monkeypatch.setattr(timestamps, "get_current_time", lambda: CENTERS[0] + timedelta(minutes=minutes))
        return api.get_belief(half_life="1h", last="10min")["totals"]["trials"]

    monkeypatch.setattr(timestamps, "get_current_time", lambda: CENTERS[0])
    api.create_belief()
    assert [get_trials_after(minutes) for minutes in (0, 1)] == [0, 0]
    for minutes in (3, 8):
        api.observe_batch(values=[1], observed_at=(CENTERS[0] + timedelta(minutes=minutes)).isoformat())
    expected_trials = [0, 1, 1 + 2 ** (-5 / 60), 2 ** (-6 / 60)]
    assert [get_trials_after(minutes) for minutes in (2, 3, 8, 14)] == pytest.approx(expected_trials)


def test_reads_of_a_long_history_fetch_few_batches(api, monkeypatch):
    start = datetime.now(UTC) - timedelta(days=1)
    times = [(start + timedelta(seconds=7 * index)).isoformat() for index in range(6000)]
    api.observe_bulk([{"belief": "b", "values": [1], "observed_at": time} for time in times], create=TEMPLATE)
    api.get_belief(half_life="1h")
    api.observe_batch(values=[0])
    fetched_counts = []
    fetch_page, fetch_changes = Queries.fetch_active_batch_page, TimelineQueries.fetch_batch_changes

    def count_page(*arguments):
        texts = fetch_page(*arguments)
        fetched_counts.append(texts[2].count("{"))
        return texts

    def count_changes(*arguments):
        changes = fetch_changes(*arguments)
        fetched_counts.append(len(changes.times))
        return changes

    monkeypatch.setattr(Queries, "fetch_active_batch_page", count_page)
    monkeypatch.setattr(TimelineQueries, "fetch_batch_changes", count_changes)
    api.get_belief(half_life="1h")
    assert sum(fetched_counts) == 1
    assert api.get_belief(since=times[100], until=times[5900])["totals"]["trials"] == 5800
    assert sum(fetched_counts) < 3 * time_buckets.MAX_UNSPLIT_BATCHES


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE time_buckets SET batch_count = batch_count + 1 WHERE level = 1",
        """UPDATE time_buckets SET totals = '{"successes":"1","trials":"1"}' WHERE level = 2""",
        "UPDATE time_buckets SET version = 999 WHERE level = 0",
        "DELETE FROM time_buckets WHERE level = 3",
        "DELETE FROM time_buckets WHERE level = 0",
    ],
)
def test_verify_detects_a_changed_bucket(api, sql, small_buckets, statement):
    write_random_batches(api, random.Random(4), {}, 60)
    sql(statement)
    assert "time_buckets" in api.verify_belief()["reason"]


def test_purging_a_batch_removes_it_from_the_buckets(api, cli, small_buckets):
    batch = {"belief": "b", "successes": 1, "trials": 2, "observed_at": "2020-01-01"}
    api.observe_bulk([batch] * 20, create=TEMPLATE)
    cli("purge", "b", "--version", "3", "--yes", "--no-wipe")
    assert api.get_belief(since="2019-01")["totals"] == {"successes": 19, "trials": 38}
    assert api.verify_belief()["ok"]


def test_migration_fills_the_buckets(database, api, sql, monkeypatch):
    batch = {"belief": "b", "successes": 1, "trials": 2, "observed_at": "2020-01-01"}
    api.observe_bulk([batch] * 600, create=TEMPLATE)
    with closing(Database(database)) as store:

        def list_buckets():
            return set(store.run_read(lambda queries: queries.timeline.list_all_buckets("b")))

        written_buckets = list_buckets()
        sql("DELETE FROM time_buckets")
        monkeypatch.setattr("beliefdb.store.migration.require_current_schema", raise_outdated_schema)
        upgrade_database(database)
        assert list_buckets() == written_buckets != set()


def raise_outdated_schema(_database_url):
    raise StartupError("the schema is outdated")
