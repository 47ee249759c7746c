"""The dry run of a bulk request, which can report the totals that the request would give."""

from collections.abc import Collection
from contextlib import suppress

from msgspec import Struct

from beliefdb.chain.head import Head
from beliefdb.errors import Refusal
from beliefdb.ledger.serializers import to_json_object
from beliefdb.ledger.write.observe_bulk import BulkObserveCommand
from beliefdb.ledger.write.unit_of_work import PendingChanges
from beliefdb.schemas.responses import BulkObservationResponse, PreviewedPosterior
from beliefdb.stats.analysis.estimates import compute_estimate
from beliefdb.stats.numerics.precision_errors import translate_arithmetic_errors

_LEVEL = 0.95


class PreviewCommand(Struct, frozen=True):
    """Applies `command`, and reports the totals of its beliefs among `names`, if that is set."""

    command: BulkObserveCommand
    names: list[str] | None
    includes_posteriors: bool

    def get_belief_names(self) -> Collection[str]:
        return self.command.get_belief_names()

    def get_idempotency_keys(self) -> list[tuple[str, str]]:
        return self.command.get_idempotency_keys()

    def apply_to(self, changes: PendingChanges) -> BulkObservationResponse:
        """Return whether each batch would be a replay, and the resulting totals."""
        replayed = [result.replayed for result in self.command.apply_to(changes)]
        if self.names is None:
            return BulkObservationResponse(replayed=replayed)
        heads = [changes.heads[name] for name in self.names if name in changes.heads]
        totals = {head.name: head.model.family.format_statistics(head.totals) for head in heads}
        posteriors = _preview_posteriors(heads) if self.includes_posteriors else None
        return BulkObservationResponse(replayed=replayed, totals=totals, posteriors=posteriors)


def _preview_posteriors(heads: list[Head]) -> dict[str, PreviewedPosterior]:
    """Return the posteriors of `heads` by name, except those that cannot be computed."""
    posteriors = {}
    for head in heads:
        with suppress(Refusal), translate_arithmetic_errors():
            summary = head.model.family.summarize_posterior(head.model.prior, head.totals)
            marginals = summary.marginals
            posteriors[head.name] = PreviewedPosterior(
                posterior=to_json_object(summary.posterior),
                proper=summary.proper,
                estimates={name: compute_estimate(marginals[name], _LEVEL) for name in marginals},
            )
    return posteriors
