"""Test how the buffered writer merges, sends and reports events."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from beliefdb import Client, errors
from beliefdb.client import Undelivered
from tests.support.proxy import run_unreliable_proxy
from tests.support.server import run_command, wait_until

FLAT_DEFINITION = {"family": "beta_binomial", "prior": "flat"}


def test_events_from_concurrent_threads_are_merged_without_loss(local):
    def add_events(thread_index):
        for index in range(3000):
            writer.add(f"b{thread_index % 2}", index % 3 == 0)
            writer.observe("sums", successes=1, trials=2)

    with local.writer(create=FLAT_DEFINITION, capacity=1000) as writer, ThreadPoolExecutor(4) as executor:
        list(executor.map(add_events, range(4)))
    totals = [tuple(belief.totals.values()) for belief in local.beliefs()]
    assert totals == [(2000, 6000), (2000, 6000), (12000, 24000)]
    assert local.get("sums").version < 100
    with pytest.raises(ValueError, match="closed"):
        writer.add("b0", 1)


def test_events_are_copied_and_sent_after_the_flush_interval(local):
    with local.writer(create=FLAT_DEFINITION, seconds=0.01) as writer:
        values = [1]
        writer.observe("b", values=values)
        values.append(0)
        wait_until(lambda: [belief.totals["trials"] for belief in local.beliefs()] == [1])


def test_events_with_keys_or_times_are_not_merged(local):
    with local.writer(create=FLAT_DEFINITION) as writer:
        for _ in range(2):
            writer.observe("b", values=[1], key="once")
            writer.observe("b", values=[0], observed_at="2020-01")
    assert local.get("b").totals == {"successes": 1, "trials": 3}
    assert local.get("b", until="2021-01").totals == {"successes": 0, "trials": 2}


def test_invalid_events_are_reported_and_valid_events_are_stored(local):
    local.create("b", **FLAT_DEFINITION)
    local.create("rate", "gamma_poisson", "flat")
    with local.writer(seconds=60) as writer:
        for index in range(1000):
            writer.add("b", 7 if index == 617 else 1)
        writer.add("absent", 1)
        # Both pairs contain an invalid event, although their sums would be valid.
        writer.observe("rate", values=[1, 2], exposures=[1])
        writer.observe("rate", values=[1], exposures=[1, 2])
        writer.observe("b", successes=3, trials=2)
        writer.observe("b", successes=0, trials=9)
        with pytest.raises(Undelivered) as exception_info:
            writer.flush()
    assert local.get("b").totals == {"successes": 999, "trials": 1008}
    undelivered_values = sorted(str(batch.get("values")) for batch in exception_info.value.batches)
    assert undelivered_values == ["None", "[1, 2]", "[1]", "[1]", "[7]"]
    assert {type(error) for error in exception_info.value.errors} == {errors.Invalid, errors.NotFound}


def test_unconfirmed_batches_are_reported_with_their_keys(shared_server, name):
    with run_unreliable_proxy(shared_server, ["lose"]) as (url, _), Client(url, retries=0) as client:
        writer = client.writer(create=FLAT_DEFINITION, seconds=60)
        for _ in range(5):
            writer.add(name, 1)
        with pytest.raises(Undelivered) as exception_info:
            writer.close()
        receipts = client.observe_many(exception_info.value.batches)
        assert [receipt.replayed for receipt in receipts] == [True]
        assert client.get(name).totals["trials"] == 5


def test_unclosed_writer_flushes_at_interpreter_exit(shared_server, name):
    script = f"""
import beliefdb
beliefdb.Client().writer(create={FLAT_DEFINITION}, seconds=60).add({name!r}, 1)
"""
    assert run_command(sys.executable, "-c", script, BELIEFDB_URL=shared_server.url).stderr == ""
    with Client(shared_server.url) as client:
        assert client.get(name).totals["trials"] == 1


def test_unclosed_writer_flushes_at_child_process_exit(shared_server, name):
    script = f"""
import beliefdb, multiprocessing
def add_event():
    beliefdb.Client().writer(create={FLAT_DEFINITION}, seconds=60).add({name!r}, 1)
multiprocessing.get_context("fork").Process(target=add_event).start()
"""
    assert run_command(sys.executable, "-c", script, BELIEFDB_URL=shared_server.url).stderr == ""
    with Client(shared_server.url) as client:
        assert client.get(name).totals["trials"] == 1
