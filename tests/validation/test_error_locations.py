"""Errors about user input carry its location in `field`, `related_field` and `row_index`."""

from typing import Annotated, Any

import pytest
from msgspec import Meta

from beliefdb import limits
from beliefdb.errors import Invalid
from beliefdb.schemas.field_types import Hyperparameters, KnownInput, PriorInput
from beliefdb.stats.families import FAMILIES
from beliefdb.validation import strings, timestamps
from beliefdb.validation.json_decoder import StrictStruct, convert_list, convert_value

TOO_SMALL = 1e-101
COMPOSED, DECOMPOSED = "\u00e9", "e\u0301"

# For each family: a batch that is invalid for the family's example, then field, related_field and row_index.
INVALID_BATCHES = {
    "beta_binomial": [
        ({"successes": [1, 2, 3, 30], "trials": [5, 5, 5, 5]}, "successes", "trials", 3),
        ({"successes": 30, "trials": 5}, "successes", "trials", None),
        ({"successes": [1], "failures": 5}, "successes", "failures", None),
        ({"successes": [1], "trials": [5, 5]}, "trials", "successes", None),
        ({"successes": [1, 2], "failures": [5, -1]}, "failures", None, 1),
        ({"successes": 1.5, "trials": 5}, "successes", None, None),
        ({"values": [0, 1, 2]}, "values", None, 2),
        ({"sucesses": 1, "trials": 5}, "sucesses", None, None),
        ({"trials": 5}, None, None, None),
    ],
    "gamma_poisson": [
        ({"values": [0, 2], "exposures": [0, 0]}, "values", "exposures", 1),
        ({"events": 2, "exposure": 0}, "events", "exposure", None),
        ({"events": 2, "exposure": TOO_SMALL}, "exposure", None, None),
        ({"values": [1, 2], "exposures": [1, TOO_SMALL]}, "exposures", None, 1),
        ({"values": [1, 2], "exposures": [1]}, "exposures", "values", None),
    ],
    "gamma_exponential": [
        ({"values": [1, 2], "censored": [True]}, "censored", "values", None),
        ({"values": [1, 2], "censored": [True, "no"]}, "censored", None, 1),
        ({"values": [TOO_SMALL]}, "values", None, 0),
        ({"events": 2, "exposure": TOO_SMALL}, "exposure", None, None),
    ],
    "normal_known_sd": [
        ({"values": [1, TOO_SMALL]}, "values", None, 1),
        ({"n": 2, "mean": TOO_SMALL}, "mean", None, None),
    ],
    "normal": [
        ({"values": [1] * 150 + [TOO_SMALL]}, "values", None, 150),
        ({"n": 2, "mean": TOO_SMALL, "sd": 1}, "mean", None, None),
        ({"n": 2, "mean": 1, "sd": TOO_SMALL}, "sd", None, None),
    ],
    "lognormal": [({"values": [1, 0]}, "values", None, 1)],
    "delta_lognormal": [
        ({"values": [0, -1]}, "values", None, 1),
        ({"values": [TOO_SMALL]}, "values", None, 0),
    ],
    "negative_binomial": [({"values": [1, 2.5]}, "values", None, 1), ({"values": [-1]}, "values", None, 0)],
    "weibull_known_shape": [
        ({"values": [1, 2], "censored": [True]}, "censored", "values", None),
        ({"values": [1, 1e100]}, "values", None, 1),
        ({"values": [0, 1, 1e-100]}, "values", None, 2),
    ],
    "pareto": [({"values": [10, 9.99]}, "values", None, 1)],
    "normal_known_mean": [({"values": [1, TOO_SMALL]}, "values", None, 1)],
    "dirichlet_multinomial": [
        ({"values": ["other", "other", ""]}, "values", None, 2),
        ({"counts": {"": 1}}, "counts", None, None),
        ({"counts": {"other": 1, "aspirin": -1}}, "counts", None, None),
        ({"counts": {COMPOSED: 1, DECOMPOSED: 1}}, "counts", None, None),
        # The vocabulary is checked against the statistics, which are the same for `values` and `counts`.
        ({"values": ["unknown"]}, None, None, None),
    ],
    "hypotheses": [
        ({"values": ["positive", "positive", DECOMPOSED]}, "values", None, 2),
        ({"likelihoods": {"ill": 1}}, "likelihoods", None, None),
        ({"likelihoods": {"ill": 1, "well": 1, "unknown": 1}}, "likelihoods", None, None),
        ({"likelihoods": {"ill": 0, "well": 0}}, "likelihoods", None, None),
    ],
    "linear_regression": [
        ({"x": [[1, 2], [1]], "y": [1, 2]}, "x", None, 1),
        ({"x": [[1, 2], ["a", 2]], "y": [1, 2]}, "x", None, 1),
        ({"x": [[1, TOO_SMALL], [1, 2]], "y": [1, 2]}, "x", None, 0),
        ({"x": [[1, 2], [1, 3]], "y": [1, TOO_SMALL]}, "y", None, 1),
        ({"x": [[1, 2]], "y": [1, 2]}, "y", "x", None),
    ],
    "multivariate_normal": [
        ({"values": [[1, 2], [1, 2, 3]]}, "values", None, 1),
        ({"values": [[1, 2], [1, 2], [TOO_SMALL, 2]]}, "values", None, 2),
    ],
}


def get_location(error):
    return error.field, error.related_field, error.row_index


def create_example_belief(client, family):
    example = FAMILIES[family].example
    client.create("belief", family, example["prior"], known=example.get("known"))


def test_every_family_has_invalid_batches():
    assert set(INVALID_BATCHES) == set(FAMILIES)


@pytest.mark.parametrize("family", INVALID_BATCHES)
def test_invalid_batch_error_has_location(local, family):
    create_example_belief(local, family)
    for batch, *expected in INVALID_BATCHES[family]:
        with pytest.raises(Invalid) as raised:
            local.observe("belief", **batch)
        assert get_location(raised.value) == tuple(expected), batch


def test_bulk_error_has_batch_index_and_location(local):
    create_example_belief(local, "beta_binomial")
    with pytest.raises(Invalid) as raised:
        local.observe_many([{"belief": "belief", "values": [1]}, {"belief": "belief", "values": [0, 0, 7]}])
    assert raised.value.batch == 1
    assert get_location(raised.value) == ("values", None, 2)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("belief", "a/b"),
        ("belief", " padded"),
        ("key", ""),
        ("key", "a\nb"),
        ("note", "a\x00"),
        ("note", "a" * (limits.MAX_TEXT_LENGTH + 1)),
        ("observed_at", "yesterday"),
    ],
    ids=lambda value: value[:12],
)
def test_invalid_envelope_error_has_field(local, field, value):
    create_example_belief(local, "beta_binomial")
    with pytest.raises(Invalid) as raised:
        local.observe_many([{"belief": "belief", "values": [1], field: value}])
    assert get_location(raised.value) == (field, None, None)


def test_subject_changes_message_but_not_field():
    with pytest.raises(Invalid, match=r'^a name in beliefs is ""') as raised:
        strings.validate_name("", "beliefs", subject="a name in beliefs")
    assert raised.value.field == "beliefs"


def test_invalid_duration_error_has_field():
    with pytest.raises(Invalid) as raised:
        timestamps.Duration.from_text("3m", "half_life")
    assert raised.value.field == "half_life"


def test_invalid_query_list_error_has_location():
    with pytest.raises(Invalid) as raised:
        convert_list("0.5,2", Annotated[float, Meta(le=1, description="at most 1")], "q")
    assert get_location(raised.value) == ("q", None, 1)


class Item(StrictStruct, frozen=True):
    tags: list[str]


class Document(StrictStruct, frozen=True):
    prior: PriorInput
    known: KnownInput | None = None
    priors: list[PriorInput] | None = None
    posterior: Hyperparameters | None = None
    item: Item | None = None
    items: list[Item] | None = None


@pytest.mark.parametrize(
    ("fields", "message", "field", "row_index"),
    [
        (
            {"items": [{"tags": []}, {"tags": [5]}]},
            "items[1].tags[0] is 5; expected text in quotes",
            "items",
            1,
        ),
        ({"items": [{}]}, "items[0].tags is missing", "items", 0),
        ({"items": [{"tag": []}]}, 'unknown field "tag" in items[0]; did you mean "tags"?', "items", 0),
        ({"item": {"tags": [5]}}, "item.tags[0] is 5; expected text in quotes", "item", None),
        ({"priors": 5}, "priors is 5; expected a list", "priors", None),
        ({"posterior": 5}, "posterior is 5; expected an object", "posterior", None),
    ],
)
def test_nested_error_has_top_level_location(fields, message, field, row_index):
    with pytest.raises(Invalid) as raised:
        convert_value({"prior": "flat", **fields}, Document)
    assert str(raised.value) == message
    assert get_location(raised.value) == (field, None, row_index)


@pytest.mark.parametrize("value", [None, 5, "flat", [1], {"alpha": 1}])
def test_any_with_schema_annotation_accepts_every_value(value: Any):
    document = convert_value({"prior": value, "known": value, "priors": [value]}, Document)
    assert document == Document(prior=value, known=value, priors=[value])
