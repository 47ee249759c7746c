"""The client's questions about several beliefs."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Unpack

from beliefdb.client.methods.base import BELIEFS_PATH, ClientBase
from beliefdb.client.models import Comparison, Ranking
from beliefdb.client.options import (
    Goal,
    Labels,
    ViewOptions,
)
from beliefdb.client.serialization import has_named_items
from beliefdb.schemas import responses


class SelectionMethods(ClientBase):
    """Ask questions about several beliefs, selected either by `beliefs` or by `prefix` and `labels`."""

    def compare(
        self,
        beliefs: Iterable[str] | None = None,
        *,
        prefix: str | None = None,
        labels: Labels | None = None,
        parameter: str | None = None,
        goal: Goal = "max",
        control: str | None = None,
        allocation: Mapping[str, float] | None = None,
        margin: float | Mapping[str, float] | None = None,
        **view: Unpack[ViewOptions],
    ) -> Comparison:
        """Compare `parameter` with that of `control`, and decide whether one belief is the best.

        `allocation` has each belief's planned share of the units. `margin` is a negligible difference.
        """
        body = {
            "beliefs": beliefs,
            "prefix": prefix,
            "labels": labels,
            "parameter": parameter,
            "goal": goal,
            "control": control,
            "allocation": allocation,
            "margin": margin,
        }
        return self.session.post_json(Comparison, "/v1/comparisons", body, **view)

    def choose(
        self,
        beliefs: Iterable[str] | None = None,
        *,
        prefix: str | None = None,
        labels: Labels | None = None,
        parameter: str | None = None,
        goal: Goal = "max",
        x: Iterable[float] | None = None,
        n: int = 1,
        seed: int | None = None,
        include: Sequence[str] = (),
        **view: Unpack[ViewOptions],
    ) -> responses.ChoiceResponse:
        """Make `n` choices among the beliefs by Thompson sampling.

        Regressions are compared by their predicted means at the feature values `x`. `include=["propensity"]`
        adds each belief's probability of being chosen.
        """
        if has_named_items(x):
            beliefs = None if beliefs is None else list(beliefs)
            x = self._order_named_columns(self._get_first_name(beliefs, prefix, labels), {"x": x})["x"]
        body = {
            "beliefs": beliefs,
            "prefix": prefix,
            "labels": labels,
            "parameter": parameter,
            "goal": goal,
            "x": x,
            "n": n,
            "seed": seed,
        }
        return self.session.post_json(responses.ChoiceResponse, "/v1/choices", body, include=include, **view)

    def rank(
        self,
        beliefs: Iterable[str] | None = None,
        *,
        prefix: str | None = None,
        labels: Labels | None = None,
        goal: Goal = "max",
        **view: Unpack[ViewOptions],
    ) -> Ranking:
        """Rank the beliefs by their estimates, shrunk toward a prior that is fitted to all of them."""
        body = {"beliefs": beliefs, "prefix": prefix, "labels": labels, "goal": goal}
        return self.session.post_json(Ranking, "/v1/rankings", body, **view)

    def _get_first_name(self, beliefs: list[str] | None, prefix: str | None, labels: Labels | None) -> str:
        """Return the name of the first selected belief, or "" if there is none."""
        if beliefs:
            return beliefs[0]
        page = self.session.get_json(
            responses.BeliefListResponse, BELIEFS_PATH, prefix=prefix, labels=labels, limit=1
        )
        return page.beliefs[0].name if page.beliefs else ""
