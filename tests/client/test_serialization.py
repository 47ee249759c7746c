"""Test how the client converts numpy, pandas and datetime arguments."""

import datetime
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest

from beliefdb import errors
from beliefdb.client.serialization import format_query_string


def test_arrays_series_and_times_are_converted(local):
    local.create("b", "beta_binomial", "flat")
    expected_values = [1, 0, 1]
    for values in (
        np.array(expected_values),
        np.array(expected_values, bool),
        pd.Series(expected_values, [7, 8, 9], "Int64"),
        iter(expected_values),
        [*np.int8(expected_values)],
    ):
        version = local.observe("b", values=values).version
        assert local.entry("b", version).batch == {"values": expected_values}

    frame = pd.DataFrame(
        {"deaths": [1, 2], "births": [10, 20], "month": pd.to_datetime(["2020-01", "2020-02"])}
    )
    local.observe("b", successes=frame.deaths, trials=frame.births.astype(float), observed_at=frame.month[0])
    local.observe("b", successes=frame.deaths.sum(), trials=np.float32(5), observed_at=frame.month.values[1])
    assert local.get("b", until=datetime.date(2020, 2, 1)).totals == {"successes": 3, "trials": 30}
    assert local.get("b", until="2020-02", half_life=datetime.timedelta(31)).totals["trials"] == 15

    local.create("words", "dirichlet_multinomial", {"alpha": pd.Series({"a": 1, "b": 1})})
    belief = local.observe("words", counts=pd.Series(list("aba")).value_counts())
    assert belief.posterior == {"alpha": {"a": 3, "b": 2}}


def test_data_frame_columns_are_selected_by_name(local):
    local.create("line", "linear_regression", "flat", known={"features": ["a", "b"]})
    frame = pd.DataFrame({"y": [5.0], "b": [2], "a": [1]})
    local.observe("line", x=frame, y=frame.y)
    assert local.entry("line", 1).batch == {"x": [[1, 2]], "y": [5]}
    with pytest.raises(errors.Invalid, match='no column "a"'):
        local.observe("line", x=frame[["b", "y"]], y=frame.y)


def test_named_columns_are_never_read_by_position(local):
    definition = {"family": "linear_regression", "prior": "flat", "known": {"features": ["a", "b"], "sd": 1}}
    frame = pd.DataFrame({"b": [0, 1], "a": [1, 0]})
    local.observe_many([{"belief": "r", "x": frame, "y": [10, 20]}], create=definition)
    assert local.get("r").posterior["mean"] == [10, 20]
    assert local.what_if("r", batch={"x": frame, "y": [10, 20]})[0].posterior["mean"] == [10, 20]
    assert local.predict("r", x=frame.iloc[0]).mean == 10
    with local.writer() as writer, pytest.raises(errors.Invalid, match="to_numpy"):
        writer.observe("r", x=frame, y=[10, 20])


@pytest.mark.parametrize(
    "batch",
    [
        {"values": np.array([1, np.nan])},
        {"values": pd.Series([1, None], dtype="Float64")},
        {"values": [1, pd.NA]},
        {"values": {1.5, 2.5}},
        {"n": 1, "mean": 1, "sd": float("nan")},
        {"values": [1], "observed_at": pd.NaT},
        {"values": [1], "observed_at": np.datetime64("NaT", "s")},
    ],
)
def test_missing_values_are_rejected_instead_of_dropped(local, batch):
    local.create("b", "normal", "flat")
    with pytest.raises(errors.Invalid):
        local.observe("b", **batch)


@pytest.mark.parametrize("batch", [{"note": "\udcff"}, {"counts": {None: 1}}, {"counts": {1: 1, "1": 1}}])
def test_values_that_json_cannot_represent_are_rejected(local, batch):
    with pytest.raises(errors.Invalid, match=r"undecodable bytes|a name is|a duplicate name"):
        local.observe("b", **batch)


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({"parameter": ["self", "def"]}, "parameter is a list; expected a single value"),
        ({"parameter": (1, 2)}, "parameter is a list"),
        ({"parameter": np.array(["self", "def"])}, "parameter is a list"),
        ({"prefix": []}, r"prefix is \[\]; expected a single value"),
        ({"parameter": {"self": 1}}, "parameter is an object"),
        ({"x": [[1, 2], [3, 4]]}, r"x\[0\] is a list"),
        ({"q": [0.5, None]}, r"q\[1\] is null"),
        ({"unpenalized": ["a,b", "c"]}, r'unpenalized\[0\] is "a,b"; expected no comma'),
    ],
)
def test_query_value_that_the_server_would_misread_is_rejected(query, message):
    with pytest.raises(errors.Invalid, match=message):
        format_query_string(query)


def test_list_parameters_are_comma_separated():
    query = {"q": (0.1, 0.9), "x": np.array([[1, 2]]), "include": [], "unpenalized": ["a,b"]}
    assert unquote(format_query_string(query)) == "?q=0.1,0.9&x=1,2&include=&unpenalized=a,b"


def test_list_of_categories_does_not_select_the_category_with_their_joined_names(local):
    local.create("b", "dirichlet_multinomial", {"alpha": {"self": 1, "def": 2, "self,def": 3}})
    assert list(local.get("b", parameter="self,def").estimates) == ["self,def"]
    with pytest.raises(errors.Invalid, match="expected a single value"):
        local.get("b", parameter=["self", "def"])
