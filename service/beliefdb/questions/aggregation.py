"""Aggregation: the exact sums of the totals of several beliefs, by group, with their posteriors."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import chain

from beliefdb import limits
from beliefdb.chain.head import Head
from beliefdb.errors import Invalid, Refusal, TooLarge, escape_control_characters, format_value
from beliefdb.ledger.serializers import serialize_state, to_json_object
from beliefdb.schemas.display_names import intersect_display_names
from beliefdb.schemas.monitoring import AggregateGroup, AggregationResponse
from beliefdb.stats.analysis.estimates import EstimateOptions, compute_estimates
from beliefdb.stats.families.model import Model
from beliefdb.stats.numerics import exact_sums
from beliefdb.stats.numerics.exact_sums import Statistics
from beliefdb.stats.numerics.precision_errors import translate_arithmetic_errors
from beliefdb.validation.json_decoder import reject_duplicate_keys
from beliefdb.validation.labels import validate_label_key

_MAX_KNOWN_LENGTH = 120

# The value of each label of `group_by`, or None if the belief lacks that label.
type GroupKey = tuple[str | None, ...]


def validate_group_keys(group_by: list[str]) -> list[str]:
    """Return the distinct label keys `group_by` in their stored form."""
    if len(group_by) > limits.MAX_LABELS:
        raise TooLarge(f"group_by has {len(group_by):,} keys; the limit is {limits.MAX_LABELS}")
    keys = [validate_label_key(key, "group_by") for key in group_by]
    reject_duplicate_keys(((key, None) for key in keys), "group_by")
    return keys


@translate_arithmetic_errors()
def aggregate_beliefs(
    heads: Iterable[Head], group_by: list[str], prior: object, options: EstimateOptions
) -> AggregationResponse | None:
    """Sum the totals of `heads` for each combination of the labels `group_by`, or return None for no heads.

    Each group's posterior counts `prior` once. If it is None, the beliefs must have the same prior.
    """
    heads = iter(heads)
    if (first_head := next(heads, None)) is None:
        return None
    model = first_head.model if prior is None else first_head.model.with_prior(prior)
    totals_by_key: dict[GroupKey, Statistics] = defaultdict(model.family.create_empty_statistics)
    belief_counts: Counter[GroupKey] = Counter()
    display = first_head.metadata.display
    for head in chain([first_head], heads):
        _check_summable(head, first_head, model, uses_stored_prior=prior is None)
        key = tuple(map(head.metadata.labels.get, group_by))
        exact_sums.add_in_place(totals_by_key[key], head.totals)
        belief_counts[key] += 1
        display = intersect_display_names([display, head.metadata.display])
        if len(belief_counts) > limits.MAX_UNITS:
            raise TooLarge(f"group_by gives over {limits.MAX_UNITS:,} groups, which is the limit")
    return AggregationResponse(
        family=model.family.name,
        prior=to_json_object(model.prior),
        level=options.level,
        display=display or None,
        groups=[
            _build_group(
                dict(zip(group_by, key, strict=True)), belief_counts[key], model, totals_by_key[key], options
            )
            for key in sorted(belief_counts, key=lambda key: [(value is None, value) for value in key])
        ],
    )


def _check_summable(head: Head, first_head: Head, model: Model, uses_stored_prior: bool) -> None:
    """Raise Invalid unless the totals of `head` can be added to those of `first_head` under `model`."""
    if not head.model.shares_likelihood(model):
        raise Invalid(
            f"{_describe_likelihood(head)}, but {_describe_likelihood(first_head)}, so their totals cannot "
            "be summed; expected one family with the same known constants"
        )
    if uses_stored_prior and head.model.prior_json != model.prior_json:
        raise Invalid(
            f"prior is missing, and {format_value(head.name)} and {format_value(first_head.name)} have "
            "different priors; expected a prior for the groups"
        )
    try:
        model.family.validate_prior_revision(head.model.prior, model.prior, head.totals)
    except Refusal as error:
        raise error.with_context(f"prior does not fit {format_value(head.name)}") from None


def _describe_likelihood(head: Head) -> str:
    """Return a clause that names the belief of `head`, its family and any known constants."""
    clause = f"{format_value(head.name)} is {head.model.family.name}"
    known = escape_control_characters(head.model.known_json)
    if len(known) > _MAX_KNOWN_LENGTH:
        known = f"{known[:_MAX_KNOWN_LENGTH]}..."
    return clause if known == "{}" else f"{clause} with known {known}"


def _build_group(
    labels: dict[str, str | None],
    belief_count: int,
    model: Model,
    totals: Statistics,
    options: EstimateOptions,
) -> AggregateGroup:
    """Return the posterior of `model` after `totals`, which are those of the beliefs with `labels`."""
    try:
        model.family.validate_prior_revision(model.prior, model.prior, totals)
    except Refusal as error:
        raise error.with_context(f"the sum of {belief_count:,} beliefs") from None
    summary = model.family.summarize_posterior(model.prior, totals, options.parameter)
    return AggregateGroup(
        labels=labels,
        belief_count=belief_count,
        **serialize_state(summary),
        **compute_estimates(model, totals, summary, options.level, options.include),
    )
