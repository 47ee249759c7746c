"""Test that verifying a live database detects tampering and corruption."""

import hashlib
import json
import math

import pytest

from beliefdb.store.tables import LEDGER_TABLES

TAMPERED_VALUE_BY_TYPE = {int: 7, bool: True, str: "x", bytes: b"x"}


@pytest.fixture
def receipts(api, tamper):
    """Create versions 0 to 3 of belief "b" in a database without triggers, and return their receipts."""
    receipts = [api.create_belief(description="d", rationale="r")]
    batches = [{"successes": 1, "trials": 2}, {"values": [1, 0] * 3000, "note": "n"}, {"values": [0]}]
    for index, batch in enumerate(batches):
        receipts.append(api.observe_batch(**batch, key=str(index)))
    return receipts


@pytest.fixture
def corrected_chain(api, tamper):
    """Create versions 0 to 7 of belief "b", with every kind of correction, in a database without triggers."""
    api.create_belief(description="d")
    api.observe_batch(values=[1], key="k", note="n")
    api.observe_batch(values=[1, 1], key="k", replace=True)
    api.retract_batch(2, reason="r")
    api.observe_batch(successes=0, trials=1, key="k", replace=True)
    api.revise_prior("jeffreys")
    api.redact_entry(1)
    api.archive_belief()
    assert api.verify_belief() == {"ok": True, "entries": 8}


def forge_entry(sql, forged_version, overrides):
    """Override fields of one entry and recompute every later hash, as the database's owner could."""
    previous_hash = None
    for version, text in sql("SELECT version, entry FROM history ORDER BY version"):
        entry = json.loads(text) | {"previous_hash": previous_hash}
        if version == forged_version:
            text = json.dumps(entry | overrides)
        elif version > forged_version:
            text = json.dumps(entry)
        entry_hash = hashlib.sha256(text.encode()).hexdigest()
        sql(
            "UPDATE history SET entry = :text, hash = :hash WHERE version = :version",
            text=text,
            hash=entry_hash,
            version=version,
        )
        previous_hash = entry_hash
    sql("UPDATE beliefs SET hash = :hash", hash=previous_hash)


def test_verify_detects_change_to_any_column(api, sql, receipts, subtests):
    for table in LEDGER_TABLES:
        version = 3 if table.name == "beliefs" else 2
        for column in table.c:
            ((original_value,),) = sql(f'SELECT "{column.name}" FROM {table.name} WHERE version = {version}')
            tampered_value = TAMPERED_VALUE_BY_TYPE[column.type.python_type]
            if column.name == "retracts":
                tampered_value = 1  # an entry can retract only an earlier version
            # A belief row that is ahead of the history is reported as a missing next entry.
            expected_version = 4 if str(column) == "beliefs.version" else version
            update = f'UPDATE {table.name} SET "{column.name}" = :value'
            with subtests.test(str(column)):
                sql(f"{update} WHERE version = {version}", value=tampered_value)
                result = api.verify_belief()
                sql(
                    f'{update} WHERE "{column.name}" = :tampered',
                    value=original_value,
                    tampered=tampered_value,
                )
                assert not result["ok"]
                assert result["version"] == expected_version
    assert api.verify_belief() == {"ok": True, "entries": 4}


@pytest.mark.parametrize(
    ("deleted_rows", "expected_version"),
    [
        ("history WHERE version = 0", 0),
        ("history WHERE version = 1", 1),
        ("history WHERE version = 3", 3),
        ("history", 0),
        ("payloads WHERE version = 2", 2),
        ("beliefs", 3),
    ],
)
def test_verify_detects_missing_row(api, sql, receipts, deleted_rows, expected_version):
    sql(f"DELETE FROM {deleted_rows}")
    result = api.verify_belief()
    assert result["ok"] is False
    assert result["version"] == expected_version
    assert "missing" in result["reason"]


@pytest.mark.parametrize(
    "overrides",
    [
        {"statistics": {"successes": "2", "trials": "2"}},
        {"statistics": {"successes": "1/0", "trials": 2}},
        {"statistics": None},
        {"batch": {"successes": 0, "trials": 2}},
        {"totals": {"successes": "0", "trials": "2"}},
        {"posterior": {"alpha": 2.0000000000000004, "beta": 2}},
        {"posterior": "text"},
        {"prior": {"alpha": 5, "beta": 5}},
        {"recorded_at": "2001-01-01T00:00:00Z"},
        {"recorded_at": "2101-01-01T00:00:00"},
        {"name": "other"},
        {"kind": "create"},
        {"format": 2},
        {"surplus": 1},
    ],
    ids=str,
)
def test_verify_detects_forged_entry_with_valid_hashes(api, sql, receipts, overrides):
    forge_entry(sql, 1, overrides)
    result = api.verify_belief()
    assert result["ok"] is False
    assert result["version"] == 1


def test_only_a_receipt_detects_consistent_rewrite(api, sql, receipts):
    def verify_receipt(receipt):
        return api.verify_belief(version=receipt["version"], hash=receipt["hash"])

    assert all(verify_receipt(receipt)["ok"] for receipt in receipts)
    forge_entry(sql, 1, {"batch": {"successes": 1, "failures": 1}})
    assert api.verify_belief()["ok"]
    assert [verify_receipt(receipt)["ok"] for receipt in receipts] == [True, False, False, False]
    assert "the chain ends at 3" in verify_receipt({"version": 4, "hash": "0" * 64})["reason"]


@pytest.mark.parametrize(("relative_error", "expected_ok"), [(2**-52, True), (1e-9, False)])
def test_verify_tolerates_only_rounding_differences_in_log_and_exp(
    api, monkeypatch, relative_error, expected_ok
):
    """Simulate a write on a processor whose `log` and `exp` round differently."""
    original_log, original_exp = math.log, math.exp

    def compute_perturbed_log(x):
        return original_log(x) * (1 + relative_error)

    def compute_perturbed_exp(x):
        return original_exp(x) * (1 + relative_error) if x < 0 else original_exp(x)

    api.create_belief(family="hypotheses", prior={"probabilities": {"a": 0.5, "b": 0.5}})
    with monkeypatch.context() as patch:
        patch.setattr(math, "log", compute_perturbed_log)
        patch.setattr(math, "exp", compute_perturbed_exp)
        api.observe_batch(likelihoods={"a": 0.3, "b": 0.8})
    assert api.verify_belief()["ok"] is expected_ok


def test_verify_paginates_long_chain(api, sql, tamper):
    api.create_belief()
    api.observe_bulk([{"belief": "b", "successes": 1, "trials": 2}] * 1200)
    assert api.verify_belief() == {"ok": True, "entries": 1201}
    assert api.verify_belief(limit=700) == {"ok": True, "entries": 700, "next": 699}
    assert api.verify_belief(after=699, limit=700) == {"ok": True, "entries": 501, "next": None}
    sql("UPDATE history SET hash = 'x' WHERE version = 700")
    assert api.verify_belief(limit=700)["ok"]
    assert api.verify_belief(after=699)["version"] == 700


def test_verify_resumes_at_every_version_of_corrected_chain(api, corrected_chain):
    assert [api.verify_belief(after=after, limit=1)["ok"] for after in range(7)] == [True] * 7


@pytest.mark.parametrize(
    ("version", "overrides"),
    [
        (2, {"withdrawn": {"successes": "0", "trials": "1"}, "totals": {"successes": "3", "trials": "2"}}),
        (2, {"kind": "observe"}),
        (2, {"key": "another"}),
        (3, {"retracts": 1}),
        (3, {"retracts": 0}),
        (3, {"retracts": 4}),
        (4, {"key_turn": 1}),
        (4, {"key_turn": 5}),
        (5, {"prior": {"alpha": 3, "beta": 3}}),
        (5, {"prior_version": 0}),
        (7, {"kind": "unarchive"}),
    ],
    ids=str,
)
def test_verify_detects_forged_correction(api, sql, corrected_chain, version, overrides):
    forge_entry(sql, version, overrides)
    result = api.verify_belief()
    assert result["ok"] is False
    assert result["version"] == version


def test_payload_must_be_absent_if_and_only_if_redacted(api, sql, tamper):
    api.create_belief()
    for _ in range(2):
        api.observe_batch(values=[1])
    ((salt, texts, batch),) = sql("SELECT salt, texts, batch FROM payloads WHERE version = 1")
    api.redact_entry(1)
    sql("DELETE FROM payloads WHERE version = 1")
    sql("INSERT INTO payloads VALUES ('b', 1, :salt, :texts, :batch)", salt=salt, texts=texts, batch=batch)
    assert "still stored" in api.verify_belief()["reason"]
    sql("DELETE FROM payloads")
    assert api.verify_belief() | {"reason": ""} == {"ok": False, "version": 2, "reason": ""}


def test_verify_detects_reordered_entries(api, sql, receipts):
    # Swap versions 1 and 2, using 9 as a temporary value.
    for old_version, new_version in ((1, 9), (2, 1), (9, 2)):
        for table_name in ("history", "payloads"):
            sql(f"UPDATE {table_name} SET version = {new_version} WHERE version = {old_version}")
    assert api.verify_belief()["version"] == 1


@pytest.mark.parametrize("sql_literal", ["x'ff00'", "CAST(x'ff' AS TEXT)", "1.5", "-1", "''"])
@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_verify_reports_wrongly_typed_column_without_server_error(api, sql, receipts, sql_literal, subtests):
    sql("PRAGMA ignore_check_constraints = ON")
    for table in LEDGER_TABLES:
        for column in table.c:
            select_last_row = f'SELECT rowid, "{column.name}" FROM {table.name} ORDER BY 1 DESC LIMIT 1'
            ((rowid, original_value),) = sql(select_last_row)
            set_column = f'UPDATE {table.name} SET "{column.name}"'
            with subtests.test(str(column)):
                sql(f"{set_column} = {sql_literal} WHERE rowid = {rowid}")
                response = api.send_request("GET", "/v1/beliefs/b/verify")
                sql(f"{set_column} = :value WHERE rowid = {rowid}", value=original_value)
                assert response.json.get("ok") is False, response.json


@pytest.mark.parametrize("assignment", ["prior = replace(prior, '0.5', '50.0')", "texts_hash = NULL"])
def test_last_page_of_verification_checks_belief_row(api, sql, assignment):
    api.create_belief(family="dirichlet_multinomial", prior="jeffreys", known={"size": 200}, description="d")
    for _ in range(3):
        api.observe_batch(values=[str(index) for index in range(100)])
    assert api.verify_belief(after=1)["ok"]
    sql(f"UPDATE beliefs SET {assignment}")
    assert not api.verify_belief(after=1)["ok"]
