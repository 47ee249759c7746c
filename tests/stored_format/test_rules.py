"""Test that entries verify under the version of the formulas that they record."""

import json
from pathlib import Path

import pytest

from beliefdb.concurrency.lru_cache import ThreadSafeLRUCache
from beliefdb.stats.families import FAMILIES, model
from beliefdb.stats.families.beta_binomial import BetaBinomial
from tests.support.client import open_api

EXPORT_PATH = Path(__file__).with_name("ledger.jsonl")
MIXTURE_PRIOR = {"mixture": [{"weight": 0.5, "alpha": 1, "beta": 1}, {"weight": 0.5, "alpha": 9, "beta": 2}]}


class RevisedBetaBinomial(BetaBinomial):
    """Change the formula of the posterior."""

    rules = 2

    def compute_posterior(self, prior, totals):
        return super().compute_posterior(prior, totals | {"trials": totals["trials"] + 1})


@pytest.fixture
def register_family(monkeypatch):
    """Return a function that replaces a family, as starting another release does."""

    def replace_family(family_class):
        monkeypatch.setitem(FAMILIES, family_class.name, family_class)
        monkeypatch.setattr(model, "_model_cache", ThreadSafeLRUCache(2**20, lambda _: 1))

    return replace_family


@pytest.mark.parametrize("prior", ["flat", MIXTURE_PRIOR], ids=["conjugate", "mixture"])
def test_each_entry_verifies_under_its_own_rules(api, cli, database, register_family, prior):
    api.create_belief(prior=prior)
    for _ in range(2):
        receipt = api.observe_batch(values=[1])

    register_family(RevisedBetaBinomial)
    with open_api(database) as revised_api:
        revised_api.observe_batch(values=[1])
        assert revised_api.verify_belief(version=2, hash=receipt["hash"])["ok"]
        assert revised_api.verify_belief(after=1)["ok"]
        cli("purge", "b", "--version=1", "--yes", "--no-wipe")
        *lines, _receipt = map(json.loads, revised_api.export_belief().splitlines())
    assert [json.loads(line["entry"])["rules"] for line in lines] == [1, 1, 1, 2, 2]
    cli("export", "--all", "-o", "backup.jsonl")
    cli("restore", "backup.jsonl", database="copy.db")
    cli("verify", "--all", database="copy.db")

    register_family(BetaBinomial)
    output = cli("verify", "backup.jsonl", status=1)
    assert "at version 3: " in output
    assert "rules is 2; expected 1 to 1" in output


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_released_export_restores_after_rules_are_raised_in_place(cli, monkeypatch, register_family):
    for family_class in list(FAMILIES.values()):
        monkeypatch.setattr(family_class, "rules", family_class.rules + 1)
        register_family(family_class)
    cli("restore", str(EXPORT_PATH))
    cli("verify", "--all")
