"""Validate the metadata that depends on a belief's family: its alert rule and its display names."""

import math
from collections.abc import Mapping

from beliefdb import limits
from beliefdb.errors import Invalid, format_value
from beliefdb.ledger.read.model_selection import check_model_choice
from beliefdb.schemas.alert_rule import AlertRule
from beliefdb.stats.distributions import Continuous
from beliefdb.stats.families.dirichlet_multinomial import DirichletPrior
from beliefdb.stats.families.hypotheses import HypothesesPrior
from beliefdb.stats.families.mixable_base import MixableFamily
from beliefdb.stats.families.model import Model
from beliefdb.stats.numerics.exact_sums import Statistics
from beliefdb.validation.json_decoder import format_suggestion
from beliefdb.validation.strings import validate_key
from beliefdb.validation.timestamps import Duration


def validate_alert_rule(rule: AlertRule, model: Model, totals: Statistics) -> None:
    """Raise Invalid unless `rule` can be evaluated and could fire, given `model` and `totals`."""
    try:
        for field, duration in (("last", rule.last), ("half_life", rule.half_life)):
            if duration is not None:
                Duration.from_text(duration, field)
        check_model_choice(model, rule.model, rule.half_life is not None)
        if rule.parameter is None and isinstance(model.prior, DirichletPrior | HypothesesPrior):
            raise Invalid("parameter is missing; expected the category or hypothesis that the rule is about")
        _check_threshold(rule, model, _find_marginal(model, totals, rule.parameter))
    except Invalid as error:
        raise Invalid(f"alert.{error}", field="alert") from None


def validate_display_names(display: Mapping[str, str | None], model: Model) -> None:
    """Raise Invalid unless each key of `display` is a field or a parameter of `model`, with a valid name."""
    if not display:
        return
    family = model.family
    empty_totals = family.create_empty_statistics()
    parameters = family.summarize_posterior(model.prior, empty_totals).marginals
    fields = dict.fromkeys([*family.batch_type.__struct_fields__, *empty_totals, *parameters])
    for field, display_name in display.items():
        if display_name is None:
            continue
        if field not in fields:
            raise Invalid(
                f"display has {format_value(field)}, which is not a field or a parameter of {family.name}; "
                f"{format_suggestion(field, fields)}",
                field="display",
            )
        subject = f"display[{format_value(field)}]"
        validate_key(display_name, "display", limits.MAX_DISPLAY_NAME_LENGTH, subject=subject)


def _find_marginal(model: Model, totals: Statistics, parameter: str | None) -> Continuous | None:
    """Return a marginal with the support of `parameter`, if there is one. Raise Invalid if it is unknown."""
    family = model.family.get_base_family()
    if isinstance(family, MixableFamily):
        # The belief's own prior can be improper, and then has no marginals.
        prior, totals = family.parse_prior(family.example["prior"]), family.create_empty_statistics()
    else:
        prior = model.prior
    return next(iter(family.summarize_posterior(prior, totals, parameter).marginals.values()), None)


def _check_threshold(rule: AlertRule, model: Model, marginal: Continuous | None) -> None:
    """Check that `rule` has one threshold, inside the support of `marginal`, or none for a hypothesis."""
    thresholds = [item for item in (("above", rule.above), ("below", rule.below)) if item[1] is not None]
    if isinstance(model.prior, HypothesesPrior):
        if thresholds:
            raise Invalid(f"{thresholds[0][0]} is set; expected only parameter, because it is a hypothesis")
        return
    if not thresholds:
        raise Invalid("above and below are both missing; expected one of them")
    if len(thresholds) > 1:
        raise Invalid("above and below are both set; expected one of them, so set the other to null")
    field, threshold = thresholds[0]
    support = marginal.get_transform() if marginal else None
    if support and threshold is not None and not support.low < threshold < support.high:
        upper_bound = f" and below {support.high:g}" if math.isfinite(support.high) else ""
        raise Invalid(
            f"{field} is {format_value(threshold)}; "
            f"expected a number above {support.low:g}{upper_bound}, as the parameter is"
        )
