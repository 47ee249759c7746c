"""Test the sums of totals over selections and groups."""

import pytest


def aggregate(api, status=200, query=None, **body):
    return api.post_json("/v1/aggregations", body, status, query_string=query)


def test_a_group_equals_one_belief_with_all_of_its_batches(api):
    # In floating point, the sum of the large values would absorb the small ones.
    values = {"a": [1e15, 0.1], "b": [-1e15, 0.3], "c": [5.0, 7.0], "d": [2.0, 3.0]}
    labels = {"a": {"site": "north"}, "b": {"site": "north"}, "c": {"site": "east"}, "d": {}}
    api.create_belief("pooled", "normal", "jeffreys")
    for name in values:
        api.create_belief(f"u:{name}", "normal", labels=labels[name])
        for month, value in enumerate(values[name], 1):
            for target in (f"u:{name}", "pooled") if name in "ab" else (f"u:{name}",):
                api.observe_batch(target, values=[value], observed_at=f"2020-0{month}")
    as_of = api.get_belief("u:d")["recorded_at"]

    for view in ({}, {"since": "2020-02"}, {"half_life": "30d", "until": "2020-03"}):
        groups = aggregate(api, prefix="u:", group_by=["site"], prior="jeffreys", query=view)["groups"]
        assert [group["labels"]["site"] for group in groups] == ["east", "north", None]
        assert [group["belief_count"] for group in groups] == [1, 2, 1]
        expected = api.get_belief("pooled", **view)
        for field in ("totals", "posterior", "estimates"):
            assert groups[1][field] == expected[field]

    api.archive_belief("u:a")
    api.update_metadata("u:b", labels={"site": "south"})
    aggregate(api, 404, labels={"site": "north"})
    (group,) = aggregate(api, labels={"site": "north"}, query={"as_of": as_of})["groups"]
    assert group["totals"]["sum"] == pytest.approx(0.4, rel=1e-15)
    assert aggregate(api, beliefs=["u:a", "u:c"])["groups"][0]["belief_count"] == 2


def test_beliefs_that_cannot_be_summed_are_named(api):
    api.create_belief("rate", "gamma_poisson")
    api.create_belief("flat")
    api.create_belief("jeffreys", prior="jeffreys")
    for sd in (1, 2):
        api.create_belief(f"sd:{sd}", "normal_known_sd", known={"sd": sd})
    for category in "bc":
        api.create_belief(f"drug:{category}", "dirichlet_multinomial", {"alpha": {"a": 1, category: 1}})
        api.observe_batch(f"drug:{category}", values=[category])

    for body, message in [
        (
            {"beliefs": ["flat", "rate"], "prior": "flat"},
            '"rate" is gamma_poisson, but "flat" is beta_binomial',
        ),
        ({"prefix": "sd:"}, '"sd:2" is normal_known_sd with known {"sd":2.0}, but "sd:1"'),
        ({"beliefs": ["flat", "jeffreys"]}, '"jeffreys" and "flat" have different priors'),
        ({"prefix": "drug:", "prior": {"alpha": {"a": 1, "b": 1}}}, 'prior does not fit "drug:c"'),
        ({"prefix": "flat", "group_by": ["site", "site"]}, "appears 2 times in group_by"),
    ]:
        assert message in aggregate(api, 422, **body)["detail"]


def test_aggregate_command_prints_a_row_for_each_group(api, cli, database):
    for index, site in enumerate(["north", "north", "two\nlines"]):
        api.create_belief(f"u:{index}", labels={"site": site}, display={"trials": "tasks"})
        api.observe_batch(f"u:{index}", successes=index, trials=4)
    output = cli("aggregate", "--database", database, "--prefix=u:", "--by=site")
    assert "north       2        successes 1, tasks 8  successes / tasks  0.2 " in output
    assert "two\\nlines  1" in output
