"""Test beliefs with many categories, whose totals are too large to store in every entry."""

import random
from collections import Counter

import pytest

from beliefdb import limits


def create_open_vocabulary_belief(api, size, **alpha):
    """Create belief "b" with `size` categories, of which the prior names only those in `alpha`."""
    prior = {"alpha": alpha, "default_alpha": 0.5, "size": size}
    api.create_belief(family="dirichlet_multinomial", prior=prior)


def test_open_vocabulary_accepts_new_categories_up_to_its_size(api):
    create_open_vocabulary_belief(api, 4, named=2)
    belief = api.observe_batch(values=["\n", "e\u0301", "\u00e9"])
    assert belief["posterior"] == {
        "alpha": {"named": 2, "\n": 1.5, "é": 2.5},
        "default_alpha": 0.5,
        "size": 4,
    }
    assert api.get_belief(parameter="unseen")["estimates"]["unseen"]["mean"] == pytest.approx(0.5 / 6.5)
    problem = api.observe_batch(values=["x", "y"], status=422)
    assert problem["detail"] == '"y" would exceed the number of categories; size is 4'

    api.observe_batch(counts={"\x00": 1, "named": 1, "y": 0})
    api.observe_batch(values=["y"], status=422)
    api.get_belief(parameter="unseen", status=422)
    assert api.verify_belief()["ok"]


def test_response_has_100_most_probable_categories_and_omitted_count(api):
    create_open_vocabulary_belief(api, 1000, favoured=500)
    belief = api.observe_batch(counts={f"w{index:03}": max(index, 120) for index in reversed(range(150))})
    labels_by_descending_count = [f"w{index}" for index in range(149, 120, -1)]
    tied_labels = [f"w{index:03}" for index in range(70)]
    expected_labels = ["favoured", *labels_by_descending_count, *tied_labels]
    assert list(belief["estimates"]) == expected_labels
    assert list(belief["posterior"]["alpha"]) == expected_labels
    assert belief["categories_omitted"] == 51
    assert api.get_belief(parameter="w100")["posterior"]["alpha"] == {"w100": 120.5}
    assert api.get_history()[1]["statistics"]["categories_omitted"] == 50
    assert len(api.get_json("/v1/beliefs/b/history/1")["batch"]["counts"]) == 150


def test_every_version_of_large_state_is_correct_in_every_process(api, other_api, sql):
    rng = random.Random(1)
    expected_counts = Counter()
    batches = []
    beliefs = []
    create_open_vocabulary_belief(api, 300)
    for index in range(120):
        tokens = [f"w{rng.randrange(300)}" for _ in range(10)]
        expected_counts.update(tokens)
        belief = rng.choice([api, other_api]).observe_batch(values=tokens, key=str(index))
        assert all(expected_counts[token] == count for token, count in belief["totals"]["counts"].items())
        batches.append(tokens)
        beliefs.append(belief)

    checkpoints = sql("""SELECT version FROM history WHERE version > 20 AND entry LIKE '%"totals"%'""")
    assert 2 <= len(checkpoints) <= 20
    expected_posteriors = [belief["posterior"] for belief in beliefs]
    ascending_entries = other_api.get_history(limit=1000, order="asc")
    assert [entry["posterior"] for entry in ascending_entries[1:]] == expected_posteriors
    descending_entries = other_api.get_history(limit=1000, order="desc")
    assert [entry["posterior"] for entry in reversed(descending_entries[:-1])] == expected_posteriors
    for index in (17, 60, 118):
        assert api.observe_batch(values=batches[index], key=str(index), status=200) == beliefs[index]
    assert api.verify_belief() == {"ok": True, "entries": 121}
    assert api.verify_belief(after=70) == {"ok": True, "entries": 50, "next": None}


def test_rejected_request_does_not_mutate_cached_state(api):
    create_open_vocabulary_belief(api, 200)
    api.observe_batch(values=[f"w{index}" for index in range(199)])
    batches = [{"belief": "b", "values": ["w0", "last"]}, {"belief": "b", "values": ["too many"]}]
    api.observe_bulk(batches, status=422)
    assert api.observe_batch(values=["other"])["totals"]["counts"]["w0"] == 1


@pytest.mark.parametrize("vocabulary_source", ["data", "prior"])
def test_batch_of_ten_tokens_stores_under_3_kb_with_50_000_categories(api, sql, vocabulary_source):
    rng = random.Random(1)
    words = [f"token{index}" for index in range(50_000)]
    if vocabulary_source == "data":
        create_open_vocabulary_belief(api, len(words))
        api.observe_batch(values=words)
    else:
        api.create_belief(family="dirichlet_multinomial", prior={"alpha": dict.fromkeys(words, 1)})
    initial_version = api.get_belief()["version"]
    batch_count = 7000
    api.observe_bulk([{"belief": "b", "values": rng.choices(words, k=10)} for _ in range(batch_count)])
    ((stored_bytes, checkpoint_count),) = sql(
        """SELECT sum(length(entry) + length(hash) + length(salt) + length(texts) + length(batch)),
                  count(CASE WHEN entry LIKE '%"totals"%' THEN 1 END)
           FROM history JOIN payloads USING (name, version) WHERE version > :initial_version""",
        initial_version=initial_version,
    )
    assert checkpoint_count >= 2
    assert stored_bytes / batch_count < 3000


def test_categories_beyond_max_categories_are_rejected(api, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CATEGORIES", 3)
    create_open_vocabulary_belief(api, 10, a=1)
    api.observe_batch(values=list("abc"))
    assert api.observe_batch(values=["d"], status=413)["code"] == "too_large"
