"""Test clients for the HTTP API, the command line and the database."""

import json
from contextlib import closing, contextmanager
from urllib.parse import quote

from click.testing import CliRunner
from sqlalchemy import text

from beliefdb.api.authentication import AuthMode
from beliefdb.app import build_app
from beliefdb.cli import main
from beliefdb.ledger import Ledger
from beliefdb.store.migration import upgrade_database


@contextmanager
def open_api(database):
    """Migrate `database` and yield a client of an app configured like `beliefdb serve` on loopback."""
    upgrade_database(database)
    with closing(Ledger(database)) as ledger:
        yield ApiClient(build_app(ledger, AuthMode.OPTIONAL_ON_LOOPBACK))


class ApiClient:
    """An in-process API client. Methods with a `status` parameter assert the response's status."""

    def __init__(self, app, token=None):
        self.app = app
        self.token = token

    def send_request(self, method, path, body=None, **options):
        # Flask's own encoder would sort the fields, and a prior's order matters.
        data = json.dumps(body) if isinstance(body, dict | list) else body
        options.setdefault("content_type", "application/json")
        if self.token:
            options["headers"] = {"Authorization": f"Bearer {self.token}", **options.get("headers", {})}
        return self.app.test_client().open(path, method=method, data=data, **options)

    def get_json(self, path, status=200, **query):
        return _parse_response(self.send_request("GET", path, query_string=query or None), status)

    def post_json(self, path, body, status=201, **options):
        return _parse_response(self.send_request("POST", path, body, **options), status)

    def create_belief(self, name="b", family="beta_binomial", prior="flat", status=201, **fields):
        return self.post_json(
            "/v1/beliefs", {"name": name, "family": family, "prior": prior, **fields}, status
        )

    def observe_batch(self, name="b", status=201, **batch):
        return self.post_json(f"{_build_belief_path(name)}/observations", batch, status)

    def observe_bulk(self, batches, status=201, **fields):
        return self.post_json("/v1/observations", {"batches": batches, **fields}, status)

    def retract_batch(self, version, name="b", status=201, **fields):
        return self.post_json(
            f"{_build_belief_path(name)}/retractions", {"version": version, **fields}, status
        )

    def redact_entry(self, version, name="b", status=201, **fields):
        return self.post_json(
            f"{_build_belief_path(name)}/redactions", {"version": version, **fields}, status
        )

    def revise_prior(self, prior, name="b", status=201, reason="a review", **fields):
        return self.post_json(
            f"{_build_belief_path(name)}/prior", {"prior": prior, "reason": reason, **fields}, status
        )

    def update_metadata(self, name="b", status=200, **patch):
        return _parse_response(self.send_request("PATCH", _build_belief_path(name), patch), status)

    def archive_belief(self, name="b", status=200, **fields):
        return _parse_response(self.send_request("DELETE", _build_belief_path(name), fields or None), status)

    def unarchive_belief(self, name="b", status=200, **fields):
        return self.post_json(f"{_build_belief_path(name)}/unarchive", fields or None, status)

    def export_belief(self, name="b", **query):
        response = self.send_request("GET", f"{_build_belief_path(name)}/export", query_string=query)
        assert response.status_code == 200, response.text
        return response.data

    def get_belief(self, name="b", status=200, **query):
        return self.get_json(_build_belief_path(name), status, **query)

    def get_history(self, name="b", **query):
        return self.get_json(f"{_build_belief_path(name)}/history", **query)["entries"]

    def verify_belief(self, name="b", **query):
        return self.get_json(f"{_build_belief_path(name)}/verify", **query)


class CommandRunner:
    """A callable that runs a `beliefdb` command in process, asserts its exit code and returns its output."""

    def __init__(self, database):
        self.database = database

    def __call__(self, *arguments, status=0, database=None, **options):
        environment = {"BELIEFDB_DATABASE": database or self.database}
        result = CliRunner().invoke(main, arguments, env=environment, catch_exceptions=False, **options)
        assert result.exit_code == status, result.output
        return result.output if status else result.stdout


class SqlConsole:
    """A callable that executes SQL directly on the database, bypassing the ledger."""

    def __init__(self, engine):
        self.engine = engine

    def __call__(self, statement, **parameters):
        with self.engine.connect() as connection:
            result = connection.execute(text(statement), parameters)
            return [tuple(row) for row in result] if result.returns_rows else None

    def drop_triggers(self):
        if self.engine.dialect.name == "postgresql":
            self("DROP FUNCTION IF EXISTS guard_beliefs, guard_history, guard_payloads CASCADE")
            return
        for (trigger,) in self("SELECT name FROM sqlite_master WHERE type = 'trigger'"):
            self(f"DROP TRIGGER {trigger}")

    def dump_tables(self):
        return [self(f"SELECT * FROM {table} ORDER BY 1, 2") for table in ("beliefs", "history", "payloads")]


def _build_belief_path(name):
    return f"/v1/beliefs/{quote(name, safe='')}"


def _parse_response(response, expected_status):
    """Assert the status and the content type of `response`, and return its decoded JSON body."""
    assert response.status_code == expected_status, response.text
    expected_type = "application/problem+json" if expected_status >= 400 else "application/json"
    assert response.content_type == expected_type
    return json.loads(response.data)
