"""Test the OpenAPI document against the running API, a snapshot and a generated TypeScript client."""

import json
import os
import shutil
import sys
from pathlib import Path

import jsonschema
import pytest

from beliefdb import Client
from beliefdb.api.openapi import build_openapi_document
from beliefdb.api.routes import ROUTES
from beliefdb.stats.families import FAMILIES
from tests.support.server import BELIEFDB_COMMAND, Server, run_command

SNAPSHOT_PATH = Path(__file__).with_name("openapi_snapshot.txt")
TYPESCRIPT_DIRECTORY = Path(__file__).with_name("typescript")
SCHEMATHESIS_CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
)
# A generated name would match no belief, so most requests get an existing one.
SCHEMATHESIS_CONFIG = """
[dictionaries.names]
values = {names}

[parameters]
"path.name" = {{ dictionary = "names", probability = 0.9 }}
"""


def matches_schema(value, schema_name):
    components = build_openapi_document()["components"]
    schema = {"$ref": f"#/components/schemas/{schema_name}", "components": components}
    return jsonschema.Draft202012Validator(schema).is_valid(value)


def list_schema_names(content):
    return [
        media.get("schema", {}).get("$ref", name).rpartition("schemas/")[2] for name, media in content.items()
    ]


def summarize_document(document):
    """Return every name that a generated client depends on, with a line for each operation and schema."""
    lines = []
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            arguments = [parameter["name"] for parameter in operation["parameters"]]
            arguments += list_schema_names(operation.get("requestBody", {}).get("content", {}))
            results = " | ".join(list_schema_names(operation["responses"]["200"]["content"]))
            lines.append(
                f"{method.upper()} {path}: {operation['operationId']}({', '.join(arguments)}) -> {results}"
            )
    for name, schema in document["components"]["schemas"].items():
        required = schema.get("required", [])
        fields = [field if field in required else f"{field}?" for field in schema.get("properties", {})]
        lines.append(f"{name}: {', '.join(fields) or '-'}")
    return "\n".join(lines) + "\n"


def test_public_names_match_snapshot():
    """After an intended change, run this test with BELIEFDB_UPDATE_SNAPSHOT=1."""
    summary = summarize_document(build_openapi_document())
    if os.environ.get("BELIEFDB_UPDATE_SNAPSHOT"):
        SNAPSHOT_PATH.write_text(summary)
    assert summary == SNAPSHOT_PATH.read_text()


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_each_route_accepts_documented_parameters_and_example(api):
    api.create_belief()
    for route in ROUTES:
        if not route.permission:
            continue
        operation = build_openapi_document()["paths"][route.path_template][route.method.lower()]
        query_names = [
            parameter["name"] for parameter in operation["parameters"] if parameter["in"] == "query"
        ]
        path = route.path_template.format(name="b", version=0, id="0" * 16, format="svg")
        body = route.example or {}

        response = api.send_request(route.method, path, body, query_string=dict.fromkeys(query_names, "1"))
        assert "unknown field" not in response.text, path
        assert "unknown query parameter" not in response.text, path

        response = api.send_request(route.method, path, body, query_string={"undocumented": "1"})
        assert "unknown query parameter" in response.text, path


@pytest.mark.parametrize("family", FAMILIES)
def test_schemas_accept_each_family_example(family, local):
    example = FAMILIES[family].example
    definition = {"name": "b", "family": family, "prior": example["prior"], "known": example.get("known")}
    assert matches_schema(definition, "CreateBeliefRequest")
    assert matches_schema(example["batch"] | {"key": "k"}, "Observation")
    assert not matches_schema(example["batch"] | {"kye": "k"}, "Observation")

    local.create("b", family, example["prior"], known=example.get("known"))
    posterior = local.observe("b", **example["batch"]).posterior
    assert (
        posterior.keys()
        <= build_openapi_document()["components"]["schemas"]["Hyperparameters"]["properties"].keys()
    )
    assert matches_schema(posterior, "Hyperparameters")


def test_generated_requests_get_documented_responses(tmp_path):
    with Server("--workers=1", cwd=tmp_path) as server, Client(server.url) as client:
        run_command(*BELIEFDB_COMMAND, "demo", BELIEFDB_URL=server.url)
        for name, family in FAMILIES.items():
            client.create(name, name, family.example["prior"], known=family.example.get("known"))
            client.observe(name, **family.example["batch"])
        (tmp_path / "schemathesis.toml").write_text(SCHEMATHESIS_CONFIG.format(names=list(FAMILIES)))
        options = [
            f"--checks={SCHEMATHESIS_CHECKS}",
            "--seed=1",
            "--max-examples=20",
            "--phases=examples,fuzzing",
        ]
        options += ["--suppress-health-check=all", "--warnings=off", "--exclude-operation-id=archive_belief"]
        command = [sys.executable, "-c", "from schemathesis.cli import schemathesis; schemathesis()", "run"]
        result = run_command(*command, f"{server.url}/openapi.json", *options, cwd=tmp_path)
    assert result.returncode == 0, result.stdout + result.stderr


def test_generated_typescript_client_compiles_and_runs(tmp_path):
    node_modules = TYPESCRIPT_DIRECTORY / "node_modules"
    if not node_modules.is_dir():
        pytest.skip(
            "the TypeScript packages are not installed; `make test` installs them if npm is on the PATH"
        )
    for file_name in ("package.json", "program.ts"):
        shutil.copy(TYPESCRIPT_DIRECTORY / file_name, tmp_path)
    (tmp_path / "node_modules").symlink_to(node_modules)
    (tmp_path / "openapi.json").write_text(json.dumps(build_openapi_document()))
    tsc_options = ["--strict", "--noEmit", "--module", "nodenext", "--target", "esnext", "--skipLibCheck"]
    for command in (
        ["openapi-typescript", "openapi.json", "-o", "schema.d.ts"],
        ["tsc", *tsc_options, "program.ts"],
    ):
        result = run_command(node_modules / ".bin" / command[0], *command[1:], cwd=tmp_path)
        assert result.returncode == 0, result.stdout + result.stderr

    with Server("--workers=1", cwd=tmp_path) as server:
        result = run_command("node", "program.ts", server.url, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    output = json.loads(result.stdout)
    assert output["observedAlpha"] == 10
    assert output["alpha"] == 10
    assert output["trials"] == 20
    assert output["probabilityBest"] > 0.9
    assert output["code"] == "invalid"
