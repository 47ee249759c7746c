"""Properties that every registered family must satisfy."""

import copy
from functools import cache

import jsonschema
import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mpmath import fp

from beliefdb.chain.head import Change, create_initial_head
from beliefdb.errors import Invalid
from beliefdb.stats.analysis.estimates import compute_estimate
from beliefdb.stats.families import FAMILIES
from beliefdb.stats.families.model import define_model
from beliefdb.stats.numerics import exact_sums
from beliefdb.validation import timestamps
from beliefdb.validation.json_decoder import convert_value
from tests.stats.examples import EXAMPLES
from tests.stats.oracles import assert_is_quantile

parametrize_examples = pytest.mark.parametrize("example", EXAMPLES.values(), ids=EXAMPLES)


def summarize_after_batches(example, batches, prior=None):
    """Return the posterior summary after `batches`, with the totals passed through their stored encoding."""
    model = define_model(example.family, example.known, prior or example.prior)
    now = timestamps.get_current_time()
    head = create_initial_head("belief", model, now)
    head.append_change(Change("create"), now)
    for batch in batches:
        statistics = model.family.summarize_batch(convert_value(batch, model.family.batch_type))
        head.append_change(Change("observe", statistics), timestamps.get_current_time())
    totals = exact_sums.decode_statistics(exact_sums.encode_statistics(head.totals))
    return model.family.summarize_posterior(head.model.prior, totals)


def encode_posterior(summary):
    """Return JSON that is equal for two summaries only if their posteriors are bit-identical."""
    return msgspec.json.encode([summary.posterior, summary.marginals])


def get_posterior_means(summary):
    """Return the mean of each parameter, or the probability of each hypothesis."""
    if not summary.marginals:
        return summary.posterior.probabilities
    return {name: marginal.mean() for name, marginal in summary.marginals.items()}


def assert_estimate_matches_density(estimate, unnormalized_density, breakpoints):
    """Check the moments, the 90% interval, the median and the mode of `estimate` by quadrature."""
    density = cache(unnormalized_density)

    def integrate_density(weight, upper_limit=breakpoints[-1]):
        limits = [*(x for x in breakpoints if x < upper_limit), upper_limit]
        return fp.quad(lambda x: weight(x) * density(x), limits)

    evidence = integrate_density(lambda x: 1)
    if estimate.mean is not None:
        mean = integrate_density(lambda x: x) / evidence
        variance = integrate_density(lambda x: (x - mean) ** 2) / evidence
        assert estimate.mean == pytest.approx(mean, rel=1e-9)
        assert estimate.sd**2 == pytest.approx(variance, rel=1e-9)
    low, high = estimate.interval
    cdf_values = [
        integrate_density(lambda x: 1, quantile) / evidence for quantile in (low, high, estimate.median)
    ]
    assert cdf_values == pytest.approx([0.05, 0.95, 0.5], rel=1e-9)
    step = (high - low) * 3e-5
    assert density(estimate.mode) > max(density(estimate.mode - step), density(estimate.mode + step))


def generate_mutations(document, replacement):
    """Yield one copy of the JSON `document` for each number in it, with that number set to `replacement`."""
    items = document.items() if isinstance(document, dict) else enumerate(document)
    for key, value in items:
        if isinstance(value, str):
            continue
        is_container = isinstance(value, dict | list)
        new_values = generate_mutations(value, replacement) if is_container else [replacement]
        for new_value in new_values:
            modified = copy.copy(document)
            modified[key] = new_value
            yield modified


def test_every_family_has_an_example():
    assert {example.family for example in EXAMPLES.values()} == set(FAMILIES)


@parametrize_examples
def test_posterior_is_prior_times_likelihood(example):
    summary = summarize_after_batches(example, [example.build_raw_batch(example.data)])
    means = get_posterior_means(summary)
    assert list(means) == list(example.integrands)
    if not summary.marginals:
        evidence = sum(example.integrands.values())
        expected = {name: float(term / evidence) for name, term in example.integrands.items()}
        assert means == pytest.approx(expected, rel=1e-14, abs=0)
    for name, marginal in summary.marginals.items():
        assert_estimate_matches_density(compute_estimate(marginal, 0.9), *example.integrands[name])


@parametrize_examples
@given(data=st.data())
def test_posterior_is_bit_identical_for_any_order_and_split(example, data):
    # Repeating the points also exercises the code path for long batches.
    points = data.draw(st.lists(example.point_strategy, max_size=12)) * data.draw(st.sampled_from([1, 25]))
    shuffled = data.draw(st.randoms(use_true_random=True)).sample(points, len(points))
    split_indexes = sorted(data.draw(st.lists(st.integers(0, len(points)), max_size=4)))
    bounds = zip([0, *split_indexes], [*split_indexes, None], strict=True)
    batches = [example.build_raw_batch(shuffled[start:stop]) for start, stop in bounds]
    expected = summarize_after_batches(example, [example.build_raw_batch(points)])
    actual = summarize_after_batches(example, batches)
    assert encode_posterior(actual) == encode_posterior(expected)
    assert msgspec.json.encode(actual.totals) == msgspec.json.encode(expected.totals)


@parametrize_examples
def test_raw_and_summary_batches_give_same_posterior(example):
    from_raw_batch = summarize_after_batches(example, [example.build_raw_batch(example.data)])
    from_summary_batches = summarize_after_batches(example, example.summary_batches)
    assert encode_posterior(from_summary_batches) == encode_posterior(from_raw_batch)


@parametrize_examples
def test_empty_batch_does_not_change_posterior(example):
    for earlier_batches in ([], [example.build_raw_batch(example.data)]):
        before = summarize_after_batches(example, earlier_batches)
        after = summarize_after_batches(example, [*earlier_batches, example.build_raw_batch([])])
        assert encode_posterior(after) == encode_posterior(before)


@parametrize_examples
def test_posterior_without_data_equals_prior(example):
    assert msgspec.to_builtins(summarize_after_batches(example, []).posterior) == example.prior


@parametrize_examples
def test_estimates_are_accurate_for_extreme_inputs(example):
    assert example.extreme_cases
    for prior, batches, expected_means in example.extreme_cases:
        summary = summarize_after_batches(example, batches, prior)
        means = {name: get_posterior_means(summary)[name] for name in expected_means}
        assert means == pytest.approx(expected_means, rel=1e-9, abs=0)
        for marginal in summary.marginals.values():
            estimate = compute_estimate(marginal, 0.5)
            assert estimate.sd is None or estimate.sd > 0
            assert_is_quantile(marginal, estimate.median, 0.5)
            assert_is_quantile(marginal, estimate.interval[0], 0.25)
            assert_is_quantile(marginal, estimate.interval[1], 0.25, upper=True)


@parametrize_examples
@pytest.mark.parametrize("invalid_value", [-1e101, 10**400, "1", [1]])
def test_invalid_number_is_rejected_in_every_position(example, invalid_value):
    for invalid_prior in generate_mutations(example.prior, invalid_value):
        with pytest.raises(Invalid, match=r"^prior\..+ is .+; expected"):
            summarize_after_batches(example, [], invalid_prior)
    for batch in (example.build_raw_batch(example.data), *example.summary_batches):
        for invalid_batch in generate_mutations(dict(batch), invalid_value):
            with pytest.raises(Invalid, match=r" is .+; expected"):
                summarize_after_batches(example, [invalid_batch])


@pytest.mark.parametrize("family_name", FAMILIES)
def test_published_example_matches_published_schemas(local, family_name):
    family = local.families()[family_name]
    assert family["description"]
    for schema_name, schema in family["schemas"].items():
        document = family["example"].get(schema_name, {})
        jsonschema.validate(document, schema)
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate({**document, "misspelled": 1}, schema)
