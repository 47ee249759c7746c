"""Represent a posterior that is known to be proper."""

from typing import Any

from msgspec.structs import asdict

from beliefdb.errors import Invalid
from beliefdb.stats.analysis.collinearity import explain_improper_regression
from beliefdb.stats.distributions import Continuous
from beliefdb.stats.families.model import Model
from beliefdb.stats.numerics.exact_sums import Statistics


class Posterior:
    """A proper posterior. The constructor rejects an improper one, so that callers need not check."""

    def __init__(self, model: Model, totals: Statistics, parameter: str | None = None) -> None:
        """Summarize the posterior of `model` after `totals`, restricted to `parameter` unless it is None."""
        self.family = model.family
        self.prior: Any = model.prior
        self.totals = totals
        self.summary = self.family.summarize_posterior(self.prior, totals, parameter)
        if not self.summary.proper:
            explanation = explain_improper_regression(
                asdict(self.family.known), self.summary.totals, asdict(self.summary.posterior)
            )
            raise Invalid(
                explanation
                or "the posterior is improper, so it has no probabilities; "
                "observe more data, revise the prior, or try a proper prior with what-if"
            )

    def get_marginal(self) -> tuple[str, Continuous]:
        """Return the name and the marginal of the selected parameter, by default the family's first."""
        for name, marginal in self.summary.marginals.items():
            if marginal is not None:
                return name, marginal
        raise create_no_parameter_error(self.family.name)


def create_no_parameter_error(family_name: str) -> Invalid:
    """Return the error for a posterior of the family `family_name` that has no continuous marginal."""
    if family_name == "hypotheses":
        return Invalid(
            "hypotheses have no numeric parameter; read posterior.probabilities, or request the predictive"
        )
    return Invalid("the belief has no named category yet; specify a category with parameter")
