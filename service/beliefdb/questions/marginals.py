"""Select the marginal of one parameter from each of several beliefs."""

from beliefdb.errors import Refusal, format_value
from beliefdb.ledger.read.views import BeliefSnapshot
from beliefdb.stats.analysis.posterior import Posterior, create_no_parameter_error
from beliefdb.stats.distributions import Continuous


def get_marginals(
    snapshots: list[BeliefSnapshot], parameter: str | None
) -> tuple[str, list[Continuous | None]]:
    """Return the parameter's name, and each belief's marginal or None if its posterior is improper.

    The default parameter is the first belief's first.
    """
    is_default_parameter = not parameter
    marginals: list[Continuous | None] = []
    for snapshot in snapshots:
        head = snapshot.head
        try:
            summary = head.model.family.summarize_posterior(head.model.prior, head.totals, parameter or None)
            parameter, marginal = next(iter(summary.marginals.items()), (parameter, None))
            if marginal is None and summary.proper:
                raise create_no_parameter_error(head.model.family.name)
        except Refusal as error:
            context = format_value(head.name)
            if is_default_parameter and marginals:
                context += f", compared with {format_value(snapshots[0].head.name)}"
            raise error.with_context(context) from None
        marginals.append(marginal)
    return parameter or "", marginals


def check_posterior_is_proper(snapshot: BeliefSnapshot) -> None:
    """Raise Invalid, with the belief's name and the cause, if the posterior of `snapshot` is improper."""
    try:
        Posterior(snapshot.head.model, snapshot.head.totals)
    except Refusal as error:
        raise error.with_context(format_value(snapshot.head.name)) from None
