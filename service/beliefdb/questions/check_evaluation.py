"""The evaluation of alert rules for a chunk of beliefs, which share one query and one run of the filters."""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from msgspec import Struct

from beliefdb.chain.replay import CORRUPTION_ERRORS
from beliefdb.errors import Refusal, Unavailable
from beliefdb.ledger.metadata_validation import validate_alert_rule
from beliefdb.ledger.read.bulk_loader import BulkLoader, decode_history
from beliefdb.ledger.read.views import BeliefSnapshot, ResolvedView
from beliefdb.schemas.alert_rule import AlertRule
from beliefdb.schemas.monitoring import CheckStatus
from beliefdb.schemas.responses import ModelName
from beliefdb.stats.analysis.posterior import Posterior
from beliefdb.stats.dynamic import supports_dynamic_model
from beliefdb.stats.dynamic.batch_fit import Series, compute_current_models, find_varying_series
from beliefdb.stats.families.hypotheses import HypothesesPrior
from beliefdb.stats.families.model import Model
from beliefdb.stats.numerics.precision_errors import create_precision_error, translate_arithmetic_errors

log = logging.getLogger(__name__)


class CheckInput(NamedTuple):
    """A belief through a view, and the rule to evaluate for it."""

    belief: ResolvedView
    rule: AlertRule


class Outcome(Struct, frozen=True, gc=False, array_like=True):
    """The fields of a `Check` that are computed. The default is that of a belief with too little data."""

    status: CheckStatus = "no_data"
    probability: float | None = None
    model: ModelName | None = None
    parameter: str | None = None
    mean: float | None = None
    error: str | None = None


class Evaluation(NamedTuple):
    """An outcome, and the latest start of its window for which it holds, or None if it has a half-life."""

    outcome: Outcome
    max_start: int | None


def evaluate_rules(loader: BulkLoader, inputs: Sequence[CheckInput]) -> list[Evaluation]:
    """Return the evaluation of each of `inputs`. A belief that fails does not affect the others."""
    histories = loader.fetch_short_histories(
        item.belief for item in inputs if item.belief.window or _may_be_dynamic(item)
    )
    outcomes: dict[int, Outcome] = {}
    max_starts: dict[int, int] = {}
    posteriors: dict[int, Posterior] = {}
    series: dict[int, Series] = {}
    for index, item in enumerate(inputs):
        belief, rule = item
        with _record_failure(outcomes, index):
            validate_alert_rule(rule, belief.head.model, belief.head.totals)
            history = decode_history(belief, histories)
            if rule.half_life is None:
                max_starts[index] = loader.find_first_time(belief, history)
            snapshot = loader.load_snapshot(belief, history)
            if not _has_enough_data(snapshot, rule):
                outcomes[index] = Outcome()
                continue
            posteriors[index] = Posterior(*snapshot.get_current_state(), rule.parameter)
            if _may_be_dynamic(item):
                series[index] = Series.from_periods(belief.head.model, loader.load_periods(belief, history))

    current_models = _fit_dynamic_models(series, inputs)
    for index in posteriors.keys() - outcomes.keys():
        rule = inputs[index].rule
        with _record_failure(outcomes, index):
            if model := current_models.get(index):
                posterior = Posterior(model, model.family.create_empty_statistics(), rule.parameter)
                outcomes[index] = _apply_rule(rule, posterior, "dynamic")
            else:
                outcomes[index] = _apply_rule(rule, posteriors[index], "constant")
    return [Evaluation(outcomes[index], max_starts.get(index)) for index in range(len(inputs))]


def convert_failure(error: Exception) -> Outcome:
    """Return the outcome of a belief whose check raised `error`, or raise it if the database is at fault."""
    if isinstance(error, Unavailable):
        raise error
    if isinstance(error, Refusal):
        return Outcome(error=str(error).removeprefix("alert."))
    log.error("a check failed", exc_info=error)
    return Outcome(error="the check failed unexpectedly; verify the belief, and see the server's log")


@contextmanager
def _record_failure(outcomes: dict[int, Outcome], index: int) -> Iterator[None]:
    """Store an error of the block as the outcome at `index`."""
    try:
        with translate_arithmetic_errors():
            yield
    except CORRUPTION_ERRORS as error:
        outcomes[index] = convert_failure(error)


def _may_be_dynamic(item: CheckInput) -> bool:
    """Return whether the rule, the view and the family allow the dynamic model."""
    belief, rule = item
    return rule.model != "constant" and rule.half_life is None and supports_dynamic_model(belief.head.model)


def _has_enough_data(snapshot: BeliefSnapshot, rule: AlertRule) -> bool:
    """Return whether the view has data, at least `rule.min_count` of it, and a proper posterior."""
    model, totals = snapshot.get_current_state()
    return (
        not snapshot.is_view_empty
        and any(totals.values())
        and model.family.get_base_family().count_observations(totals) >= rule.min_count
        and model.family.is_proper(model.prior, totals)
    )


def _fit_dynamic_models(series: dict[int, Series], inputs: Sequence[CheckInput]) -> dict[int, Model]:
    """Return the current model of each of `series` whose rule or data selects the dynamic model."""
    automatic = {index: item for index, item in series.items() if inputs[index].rule.model == "auto"}
    constant_indexes = automatic.keys() - find_varying_series(automatic)
    return compute_current_models(
        {index: item for index, item in series.items() if index not in constant_indexes}
    )


def _apply_rule(rule: AlertRule, posterior: Posterior, model_name: ModelName) -> Outcome:
    """Return the outcome of the valid `rule` under `posterior`."""
    if isinstance(hypotheses := posterior.summary.posterior, HypothesesPrior):
        (parameter, probability), mean = next(iter(hypotheses.probabilities.items())), None
    else:
        parameter, marginal = posterior.get_marginal()
        probability = marginal.cdf(rule.below or 0) if rule.above is None else marginal.ccdf(rule.above)
        mean = marginal.mean()
    if math.isnan(probability):
        raise create_precision_error()
    status: CheckStatus = "firing" if probability >= rule.probability else "ok"
    return Outcome(status, min(1.0, float(probability)), model_name, parameter, mean and float(mean))
