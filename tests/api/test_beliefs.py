"""Test creating, reading and listing beliefs."""

import pytest

NULL_ESTIMATE = dict.fromkeys(["mean", "median", "mode", "sd", "interval"])


def test_create_is_idempotent(api):
    belief = api.create_belief(prior="flat", description="A coin", rationale="No idea")
    assert belief["version"] == 0
    assert belief["description"] == "A coin"
    assert belief["rationale"] == "No idea"
    api.observe_batch(values=[1])
    assert api.create_belief(prior={"beta": 1, "alpha": 1.0}, status=200) == api.get_belief()


@pytest.mark.parametrize(
    "overrides",
    [
        {"family": "normal", "known": None},
        {"prior": {"mean": 0, "sd": 1}},
        {"known": {"sd": 3}},
        {"description": "x"},
    ],
)
def test_create_with_same_name_and_different_definition_conflicts(api, overrides):
    definition = {"family": "normal_known_sd", "prior": "flat", "known": {"sd": 2}}
    api.create_belief(**definition)
    problem = api.create_belief(**(definition | overrides), status=409)
    assert problem["code"] == "exists"
    differing_field = next(iter(overrides))
    assert problem["detail"].endswith(f"a different {differing_field}")


@pytest.mark.parametrize(
    "name", ["sepsis:ward 4", "敗血症", "100%", "a?b#c", "'; DROP TABLE beliefs; --", "\\", "🎲" * 200]
)
def test_name_with_special_characters_round_trips(api, name):
    body = {"name": name, "family": "beta_binomial", "prior": "flat"}
    response = api.send_request("POST", "/v1/beliefs", body)
    api.observe_batch(name, values=[1], key=name, note=name)
    assert api.get_json(response.headers["Location"])["name"] == name
    assert api.get_history(name, key=name)[0]["note"] == name
    assert api.verify_belief(name)["ok"]


def test_names_are_unicode_normalized_and_case_sensitive(api):
    assert api.create_belief("cafe\u0301")["name"] == "caf\u00e9"
    assert api.get_belief("caf\u00e9")["name"] == "caf\u00e9"
    assert api.observe_batch("cafe\u0301", values=[])["version"] == 1
    api.get_belief("Caf\u00e9", status=404)


@pytest.mark.parametrize("name", ["", ".", "..", "a/b", " a", "a\u00a0", "a\nb", "a\x00", "a\x9b", "x" * 201])
def test_invalid_name_returns_422_on_create_and_404_on_read(api, name):
    assert api.create_belief(name, status=422)["detail"].startswith("name is ")
    assert api.get_belief(name, status=404)["code"] == "not_found"


def test_list_is_paginated_in_byte_order_within_prefix(api):
    names = ["s:B", "s:_", "s:a", "s:é", "s:\U0010ffffz"]
    for name in [*reversed(names), "s", "s;", "S:a", "t"]:
        api.create_belief(name)
    pages = [api.get_json("/v1/beliefs", prefix="s:", limit=2)]
    while pages[-1]["next"] is not None:
        pages.append(api.get_json("/v1/beliefs", prefix="s:", limit=2, after=pages[-1]["next"]))
    names_by_page = [[belief["name"] for belief in page["beliefs"]] for page in pages]
    assert names_by_page == [names[:2], names[2:4], names[4:]]
    assert api.get_json("/v1/beliefs", prefix="%") == {"beliefs": [], "next": None}
    assert api.get_json("/v1/beliefs", limit=9)["next"] is None
    assert api.get_json("/v1/beliefs", prefix="t", after="a")["beliefs"] == [api.get_belief("t")]


def test_level_and_parameter_select_estimates(api):
    api.create_belief()
    assert api.get_belief()["estimates"]["p"]["interval"] == pytest.approx([0.025, 0.975])
    assert api.get_belief(level=0.5)["estimates"]["p"]["interval"] == pytest.approx([0.25, 0.75])
    api.create_belief("n", "normal")
    assert list(api.get_belief("n", parameter="sd")["estimates"]) == ["sd"]
    assert '"variance"' in api.get_belief("n", parameter="varience", status=422)["detail"]


@pytest.mark.parametrize(
    ("family", "prior", "known", "insufficient_values", "additional_values"),
    [
        ("beta_binomial", {"alpha": 0, "beta": 0}, None, [1], [0]),
        ("gamma_poisson", "jeffreys", None, [], [0]),
        ("normal_known_sd", "flat", {"sd": 1}, [], [3]),
        ("normal", "jeffreys", None, [5, 5], [6]),
        ("normal", "flat", None, [1, 2, 3], [4]),
        ("dirichlet_multinomial", {"alpha": {}, "default_alpha": 0, "size": 2}, None, ["a"], ["b"]),
    ],
)
def test_estimates_are_null_until_posterior_is_proper(
    api, family, prior, known, insufficient_values, additional_values
):
    api.create_belief(family=family, prior=prior, known=known)
    belief = api.observe_batch(values=insufficient_values)
    assert not belief["proper"]
    assert all(estimate == NULL_ESTIMATE for estimate in belief["estimates"].values())
    belief = api.observe_batch(values=additional_values)
    assert belief["proper"]
    assert all(estimate["median"] is not None for estimate in belief["estimates"].values())


def test_undefined_moments_are_null(api):
    api.create_belief(family="normal", prior="jeffreys")
    cauchy_estimate = api.observe_batch(values=[1, 3])["estimates"]["mean"]
    assert cauchy_estimate["mean"] is None
    assert cauchy_estimate["sd"] is None
    assert cauchy_estimate["median"] == 2


def test_presets_are_stored_as_hyperparameters(api):
    assert api.create_belief("a", prior="jeffreys")["prior"] == {"alpha": 0.5, "beta": 0.5}
    dirichlet_belief = api.create_belief("b", "dirichlet_multinomial", "jeffreys", known={"size": 6})
    assert dirichlet_belief["prior"] == {"alpha": {}, "default_alpha": 0.5, "size": 6}
    known = {"likelihoods": {"wet": {"rain": 0.9, "sun": 0.1}}}
    hypotheses_belief = api.create_belief("c", "hypotheses", known=known)
    assert hypotheses_belief["prior"] == {"probabilities": {"rain": 0.5, "sun": 0.5}}


def test_write_is_immediately_visible_to_another_process(api, other_api):
    api.create_belief()
    for version in range(1, 4):
        assert other_api.get_belief()["version"] == version - 1
        assert api.observe_batch(values=[1]) == other_api.get_belief()


def test_recreated_belief_does_not_use_stale_cached_family(api, other_api, cli):
    api.create_belief()
    api.observe_batch(values=[1])
    for family, values in (("gamma_poisson", [0, 1]), ("normal", [-0.5])):
        other_api.archive_belief()
        cli("purge", "b", "--yes")
        other_api.create_belief(family=family)
        assert api.observe_batch(values=values, key="k", note="n")["family"] == family
        assert api.observe_batch(values=values, key="k", note="n", status=200)["version"] == 1
        assert api.verify_belief()["ok"]
