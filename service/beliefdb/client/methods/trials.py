"""The client's methods that plan and monitor trials."""

from collections.abc import Iterable, Mapping
from typing import Unpack

from beliefdb.client.methods.base import ClientBase
from beliefdb.client.models import Design
from beliefdb.client.options import BeliefViewOptions, Prior
from beliefdb.client.session import get_belief_path
from beliefdb.schemas import responses


class TrialMethods(ClientBase):
    """Plan and monitor a single-arm trial of the family `beta_binomial` or `gamma_poisson`."""

    def predictive_success(
        self,
        name: str,
        *,
        trials: int | None = None,
        exposure: float | None = None,
        above: float | None = None,
        below: float | None = None,
        probability: float | None = None,
        **view: Unpack[BeliefViewOptions],
    ) -> float:
        """Return the probability that a criterion will be met after `trials` or `exposure` more.

        The criterion is that the posterior probability `above` a value, or `below` it, exceeds `probability`.
        """
        path = get_belief_path(name, "/predictive-success")
        query = {"trials": trials, "exposure": exposure, "above": above, "below": below}
        return self.session.get_json(
            responses.PredictiveSuccessResponse, path, probability=probability, **query, **view
        ).probability

    def design(
        self,
        family: str,
        prior: Prior,
        *,
        looks: Iterable[float],
        success: Mapping[str, float],
        futility: Mapping[str, float] | None = None,
        true_values: Iterable[float] | None = None,
    ) -> Design:
        """Return the exact operating characteristics of a trial that is analyzed at the sizes `looks`.

        `success` and `futility` are criteria such as `{"above": 0.2, "probability": 0.95}`.
        """
        rules = {"success": success, "futility": futility}
        body = {"family": family, "prior": prior, "looks": looks, **rules, "true_values": true_values}
        return self.session.post_json(Design, "/v1/designs", body)
