"""Test the methods of `Client`, over HTTP and with a local database."""

import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pandas as pd
import pytest

from beliefdb import Client, errors
from beliefdb.api.route import Route
from beliefdb.api.routes import ROUTES
from beliefdb.stats.families import FAMILIES
from tests.support.server import Server, run_command

FLAT_DEFINITION = {"family": "beta_binomial", "prior": "flat"}


@pytest.fixture(params=["http", "local"])
def client(request):
    if request.param == "local":
        yield request.getfixturevalue("local")
    else:
        with Client(request.getfixturevalue("shared_server").url) as http_client:
            yield http_client


def call_every_method(client, name):
    """Call every method of `client` and check the results. Each step depends on the earlier ones."""
    other_name = f"{name}:2"
    regression_name = f"line {name}"

    # Writes
    assert not client.create(name, "beta_binomial", {"alpha": 2, "beta": 10}, rationale="why").replayed
    version_1 = client.observe(name, successes=8, trials=20, key="ключ", observed_at="2020-01", surprise=True)
    assert version_1.posterior == {"alpha": 10, "beta": 22}
    assert version_1.estimates["p"].mean == 0.3125
    assert 0 < version_1.surprise < 1
    assert client.observe(name, successes=8, trials=20, key="ключ", observed_at="2020-01").replayed
    batches = [{"belief": name, "values": [1]}, {"belief": other_name, "successes": 90, "trials": 100}]
    assert client.observe_many(batches, create=FLAT_DEFINITION, dry_run=True) == []
    assert [receipt.version for receipt in client.observe_many(batches, create=FLAT_DEFINITION)] == [2, 1]
    assert client.changepoint(name).candidates == 1

    # Corrections
    assert client.retract(name, 2, "a typo").totals == version_1.totals
    assert client.revise_prior(name, "flat", "a review").posterior == {"alpha": 9, "beta": 13}
    assert client.entry(name, 2).batch == {"values": [1]}
    client.redact(name, 2)
    assert client.entry(name, 2).batch is None
    assert client.archive(name).archived
    assert [belief.name for belief in client.beliefs(name)] == [other_name]
    assert not client.unarchive(name).archived

    # Reads
    assert client.get(name, version=1).posterior == version_1.posterior
    assert [entry.version for entry in client.history(name, order="desc", page_size=3)] == [*range(7, -1, -1)]
    assert [item.batch for item in client.batches(name, "клю")] == [{"successes": 8, "trials": 20}]
    assert [receipt.version for receipt in client.receipts(name)] == [7, 1]
    assert client.verify(name, version_1)
    assert not client.verify(other_name, version_1)
    assert b"".join(client.export(name)).count(b"\n") == 9
    assert client.families().keys() == FAMILIES.keys()
    assert client.ready()

    # Questions
    (median,) = client.quantiles(name, [0.5])
    assert client.probability(name, below=median) == pytest.approx(0.5)
    assert client.predict(name, trials=22).mean == pytest.approx(9)
    assert client.samples(name, 3, seed=1) == client.samples(name, 3, seed=1)
    assert client.density(name).parameter == "p"
    assert client.trend(name).current.median == pytest.approx(median)
    assert client.what_if(name, batch={"values": np.ones(2)})[0].posterior == {"alpha": 11, "beta": 13}
    assert client.compare([name, other_name], margin=0.1).difference.probability > 0.99
    assert client.choose(prefix=name, goal="min", n=2).choices == [name, name]
    assert [unit.name for unit in client.rank(prefix=name).units] == [other_name, name]
    client.create(regression_name, "linear_regression", "flat", known={"features": ["a"]})
    client.observe(regression_name, x=[[1], [2]], y=[2, 4])
    assert client.penalized(regression_name, "l2", 5) == {"a": 1}

    # Metadata and monitoring
    assert client.update_metadata(name, labels={"owner": name}).labels == {"owner": name}
    assert len(client.update_selection(name, alert={"above": 0.7})) == 2
    assert [check.status for check in client.checks(name)] == ["ok", "firing"]
    assert client.aggregate(prefix=name).groups[0].totals == {"successes": 98, "trials": 120}

    # Trials
    design = {"looks": [40], "success": {"above": 0.2, "probability": 0.95}, "true_values": [0.2]}
    (result,) = client.design("beta_binomial", "flat", **design).results
    assert result.success_probability == pytest.approx(0.0432, abs=5e-5)
    assert client.predictive_success(other_name, trials=10, above=0.5) == pytest.approx(1)

    # Imports
    frame = pd.DataFrame({"successes": [1], "trials": [4]})
    import_id = client.import_frame(frame, other_name).import_id
    assert [summary.id for summary in client.imports(other_name)] == [import_id]
    assert [belief.name for belief in client.get_import(import_id).beliefs] == [other_name]
    client.undo_import(import_id)
    assert client.get(other_name).totals == {"successes": 90, "trials": 100}

    # Priors
    assert client.fit_prior(prefix=name).prior == client.rank(prefix=name).prior
    assert client.elicit("beta_binomial", mean=0.25, sample_size=8).prior == {"alpha": 2, "beta": 6}
    assert client.preview("beta_binomial", "flat").estimates["p"].mean == 0.5

    # Plots
    for figure in (
        client.plot(name),
        client.plot_comparison([name, other_name]),
        client.plot_ranking(prefix=name),
        client.plot_prior("beta_binomial", "flat"),
        client.plot_design("beta_binomial", "flat", **design),
    ):
        assert "<svg" in figure._repr_mimebundle_()["image/svg+xml"]


def test_every_method_works_over_http_and_locally(client, name):
    call_every_method(client, name)


def test_methods_cover_every_route(database, monkeypatch):
    called_routes = set()
    handle_request = Route.handle_request

    def record_route(route, *args):
        called_routes.add(route)
        return handle_request(route, *args)

    monkeypatch.setattr(Route, "handle_request", record_route)
    with Client.local(database) as client:
        call_every_method(client, "b")
    assert {route.path for route in set(ROUTES) - called_routes} == {"/healthz", "/metrics"}


def test_rejected_requests_raise_typed_errors(client, name):
    client.create(name, "beta_binomial", "flat")
    client.observe(name, values=[1], key="k")
    for error_class, send_request in (
        (errors.NotFound, lambda: client.get("absent")),
        (errors.NotFound, lambda: list(client.export("absent"))),
        (errors.Exists, lambda: client.create(name, "normal", "flat")),
        (errors.KeyReused, lambda: client.observe(name, values=[0], key="k")),
        (errors.VersionConflict, lambda: client.observe(name, values=[0], expected_version=0)),
        (errors.Invalid, lambda: client.get(f"{name}/history")),
        (errors.Invalid, lambda: client.observe(name, values=[0], replace=True)),
        (errors.Invalid, lambda: client.observe_many([{"belief": name, "values": [0], "replace": True}])),
    ):
        with pytest.raises(error_class):
            send_request()
    with pytest.raises(errors.Invalid) as exception_info:
        client.observe_many([{"belief": name, "values": [value]} for value in (0, 2)])
    assert exception_info.value.batch == 1
    assert client.get(name).version == 1


def test_samples_of_a_count_are_integers(local):
    local.create("b", **FLAT_DEFINITION)
    (samples,) = local.samples("b", 20, of="predictive", trials=10).values()
    assert {type(sample) for sample in samples} == {int}


def test_belief_is_escaped_for_notebooks_and_terminals(local):
    belief = local.create("<b>", "dirichlet_multinomial", {"alpha": {"<img src=x>": 1, "\x1b[2J": 3}})
    html = belief._repr_html_()
    assert ">0.25</td>" in html
    assert "<img" not in html
    assert "<b>" not in html
    assert "\x1b" not in str(belief)


def test_history_requests_pages_lazily(local):
    local.observe_many([{"belief": "b", "values": [1]}] * 30, create=FLAT_DEFINITION)
    transport = local.session.transport
    with mock.patch.object(transport, "send_request", wraps=transport.send_request) as send_request:
        entries = local.history("b", page_size=10)
        assert [next(entries).version for _ in range(11)] == [*range(11)]
    assert send_request.call_count == 2


def test_local_client_shares_a_database_with_an_authenticated_server(database, cli):
    token = cli("token", "create", "feed", "--rights", "write").strip()
    with (
        Server(f"--database={database}") as server,
        Client.local(database) as local_client,
        Client(server.url, token) as http_client,
    ):

        def observe_value(index):
            """Send each of 101 keys twice, once through each client."""
            client = http_client if index % 2 else local_client
            client.observe("b", values=[1], key=str(index % 101))

        local_client.create("b", "beta_binomial", "flat")
        with ThreadPoolExecutor(8) as executor:
            list(executor.map(observe_value, range(202)))
        assert http_client.get("b").totals["trials"] == 101
        assert local_client.verify("b").entries == 102
        with Client(server.url) as anonymous_client, pytest.raises(errors.Unauthorized):
            anonymous_client.observe("b", values=np.ones(3_000_000))


def test_client_commands_do_not_import_server_dependencies(shared_server):
    script = (
        "import sys; from beliefdb.cli import main; main(['demo'], standalone_mode=False);"
        "print({'numpy', 'scipy', 'flask', 'sqlalchemy', 'pandas'} & set(sys.modules))"
    )
    result = run_command(sys.executable, "-c", script, BELIEFDB_URL=shared_server.url)
    assert result.stdout.endswith("set()\n")


def test_write_is_reported_as_replayed_only_when_its_key_is_reused(local):
    assert [local.create("b", **FLAT_DEFINITION).replayed for _ in range(2)] == [False, True]
    for send_write in (
        lambda: local.observe("b", values=[1], key="observe"),
        lambda: local.retract("b", 1, key="retract"),
        lambda: local.archive("b", key="archive"),
        lambda: local.unarchive("b", key="unarchive"),
    ):
        assert [send_write().replayed for _ in range(2)] == [False, True]
