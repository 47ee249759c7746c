"""The what-if question: a belief's posterior under other priors, or after a hypothetical batch."""

from beliefdb import limits
from beliefdb.errors import Invalid, Refusal, TooLarge
from beliefdb.ledger.read.views import BeliefSnapshot
from beliefdb.ledger.serializers import serialize_state, to_json_object
from beliefdb.questions.schemas import WhatIfRequest
from beliefdb.schemas.responses import Scenario, WhatIfResponse
from beliefdb.stats.analysis.elicitation import find_effective_sample_size
from beliefdb.stats.analysis.estimates import EstimateOptions, compute_estimates
from beliefdb.stats.analysis.evidence import compute_total_log_evidence_kernel
from beliefdb.stats.families.model import Model
from beliefdb.stats.numerics.exact_sums import Statistics, add_statistics
from beliefdb.stats.numerics.precision_errors import translate_arithmetic_errors
from beliefdb.validation.json_decoder import convert_value


@translate_arithmetic_errors()
def evaluate_scenarios(
    snapshot: BeliefSnapshot, request: WhatIfRequest, options: EstimateOptions
) -> WhatIfResponse:
    """Return the posterior under each prior of `request`, after adding its batch if it has one."""
    stored_model, totals = snapshot.head.model, snapshot.head.totals
    family, priors = stored_model.family, request.priors or []
    if not priors and request.batch is None:
        raise Invalid("priors and batch are both missing or empty; expected one of them, or both")
    cost_per_prior = family.estimate_cost_microseconds(totals)
    max_count = min(limits.MAX_WHAT_IF_PRIORS, 1 + limits.MAX_COST_MICROSECONDS // (2 * cost_per_prior))
    if len(priors) > max_count:
        raise TooLarge(f"priors has {len(priors):,} items; for this belief the limit is {max_count}")
    if request.batch is not None:
        statistics = family.summarize_batch(convert_value(request.batch, family.batch_type, "batch"))
        family.validate_statistics(stored_model.prior, totals, statistics)
        totals = add_statistics(totals, statistics)
    reference_log_evidence = compute_total_log_evidence_kernel(stored_model, totals)
    scenarios = []
    for index, prior in enumerate(priors or [None]):
        try:
            model = stored_model if prior is None else stored_model.with_prior(prior)
            model.family.validate_prior_revision(stored_model.prior, model.prior, totals)
        except Refusal as error:
            raise error.with_context(f"priors[{index}]") from None
        scenarios.append(_build_scenario(model, totals, options, reference_log_evidence))
    return WhatIfResponse(**snapshot.get_receipt_fields(), level=options.level, results=scenarios)


def _build_scenario(
    model: Model, totals: Statistics, options: EstimateOptions, reference_log_evidence: float | None
) -> Scenario:
    """Return the posterior of `model`, with its log Bayes factor against `reference_log_evidence`."""
    summary = model.family.summarize_posterior(model.prior, totals, options.parameter)
    log_evidence = compute_total_log_evidence_kernel(model, totals)
    log_bayes_factor = None
    if log_evidence is not None and reference_log_evidence is not None:
        log_bayes_factor = log_evidence - reference_log_evidence
    sample_size = find_effective_sample_size(model.family, model.prior)
    scenario = Scenario(
        prior=to_json_object(summary.prior),
        effective_sample_size=sample_size.value if sample_size else None,
        sample_size_definition=sample_size.definition if sample_size else None,
        elir_sample_size=sample_size.elir_value if sample_size else None,
        log_bayes_factor=log_bayes_factor,
        **serialize_state(summary),
        **compute_estimates(model, totals, summary, options.level, options.include),
    )
    return scenario.with_explicit_nulls("elir_sample_size") if sample_size else scenario
