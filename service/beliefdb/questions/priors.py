"""Questions about priors: eliciting one, previewing one, and fitting one to many units."""

from beliefdb import limits
from beliefdb.errors import Invalid, Refusal, TooLarge, format_value
from beliefdb.ledger.read.views import BeliefSnapshot
from beliefdb.ledger.serializers import serialize_state, to_json_object
from beliefdb.ledger.write.create import BeliefDefinition, BeliefTemplate
from beliefdb.questions.schemas import ElicitationRequest, PriorFitRequest
from beliefdb.schemas.responses import PreviewResponse, PriorResponse, Receipt
from beliefdb.stats.analysis import elicitation
from beliefdb.stats.analysis.estimates import compute_estimate
from beliefdb.stats.families import SeparableFamily, get_family_class, require_separable_family
from beliefdb.stats.families.mixture import MixtureFamily
from beliefdb.stats.hierarchical.population import has_data
from beliefdb.stats.hierarchical.unit_models import fit_unit_model
from beliefdb.stats.numerics.exact_sums import Statistics
from beliefdb.stats.numerics.precision_errors import translate_arithmetic_errors
from beliefdb.validation.json_decoder import convert_value


@translate_arithmetic_errors()
def elicit_prior(request: ElicitationRequest) -> PriorResponse:
    """Return the prior that satisfies the statement in `request`."""
    family_class = get_family_class(request.family)
    # A prior on a mean does not depend on the known sd, so a placeholder works. Its sample size does.
    uses_placeholder = (
        request.known is None
        and "known" in family_class.example
        and request.sample_size is None
        and request.robust is None
    )
    known = family_class.example["known"] if uses_placeholder else request.known
    family = require_separable_family(family_class(known), "be elicited")
    prior = elicitation.elicit_prior(family, request)
    prior_family = family if request.robust is None else MixtureFamily(family)
    sample_size = elicitation.compute_effective_sample_size(prior_family, prior)
    return PriorResponse(
        prior=to_json_object(prior),
        effective_sample_size=None if uses_placeholder else sample_size.value,
        sample_size_definition=sample_size.definition,
        elir_sample_size=None if uses_placeholder else sample_size.elir_value,
    ).with_explicit_nulls("elir_sample_size")


@translate_arithmetic_errors()
def preview_prior(template: BeliefTemplate, level: float) -> PreviewResponse:
    """Return the state and the estimates that a belief created from `template` would start with."""
    model = BeliefDefinition.from_template(template).model
    summary = model.family.summarize_posterior(model.prior, model.family.create_empty_statistics())
    sample_size = elicitation.find_effective_sample_size(model.family, model.prior)
    response = PreviewResponse(
        family=model.family.name,
        prior=to_json_object(summary.prior),
        effective_sample_size=sample_size.value if sample_size else None,
        sample_size_definition=sample_size.definition if sample_size else None,
        elir_sample_size=sample_size.elir_value if sample_size else None,
        level=level,
        estimates={name: compute_estimate(marginal, level) for name, marginal in summary.marginals.items()},
        **serialize_state(summary),
    )
    return response.with_explicit_nulls("elir_sample_size") if sample_size else response


@translate_arithmetic_errors()
def fit_prior_to_batches(request: PriorFitRequest) -> PriorResponse:
    """Fit a prior by empirical Bayes, with each batch of `request` as one unit."""
    if request.family is None or (request.beliefs, request.prefix, request.labels) != (None,) * 3:
        raise Invalid("batches requires family, and cannot be combined with beliefs, prefix or labels")
    batches = request.batches or []
    if len(batches) > limits.MAX_UNITS:
        raise TooLarge(f"batches has {len(batches):,} items; the limit is {limits.MAX_UNITS:,}")
    family = require_separable_family(get_family_class(request.family)(request.known), "be fitted")
    units = []
    for index, batch in enumerate(batches):
        try:
            units.append(family.summarize_batch(convert_value(batch, family.batch_type)))
        except Refusal as error:
            raise error.with_batch_index(index) from None
    return _fit_priors(family, units, receipts=None)


@translate_arithmetic_errors()
def fit_prior_to_beliefs(snapshots: list[BeliefSnapshot], request: PriorFitRequest) -> PriorResponse:
    """Fit a prior by empirical Bayes, with each belief's totals as one unit."""
    family = get_shared_family(snapshots)
    if request.family not in (None, family.name) or request.known is not None:
        raise Invalid(f"family ({family.name}) and known are taken from the selected beliefs; omit both")
    receipts = [Receipt(**snapshot.get_receipt_fields()) for snapshot in snapshots]
    return _fit_priors(family, [snapshot.head.totals for snapshot in snapshots], receipts)


def get_shared_family(snapshots: list[BeliefSnapshot]) -> SeparableFamily:
    """Return the family of `snapshots`, or raise Invalid if their likelihoods differ."""
    first_head = snapshots[0].head
    for snapshot in snapshots:
        if not first_head.model.shares_likelihood(snapshot.head.model):
            raise Invalid(
                f"{format_value(first_head.name)} and {format_value(snapshot.head.name)} "
                "must have the same family and known"
            )
    return require_separable_family(first_head.model.family, "be fitted")


def _fit_priors(
    family: SeparableFamily, units: list[Statistics], receipts: list[Receipt] | None
) -> PriorResponse:
    """Return the prior that fits `units` best, and the predictive prior of a new unit."""
    units = [unit for unit in units if has_data(family, unit)]
    population = fit_unit_model(family, units)
    prior = population.fit_prior()
    sample_size = elicitation.compute_effective_sample_size(family, prior)
    return PriorResponse(
        family=family.name,
        prior=to_json_object(prior),
        effective_sample_size=sample_size.value,
        sample_size_definition=sample_size.definition,
        elir_sample_size=sample_size.elir_value,
        predictive_prior=to_json_object(population.compute_predictive_prior()),
        receipts=receipts,
    ).with_explicit_nulls("elir_sample_size")
