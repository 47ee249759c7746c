"""The client's questions about one belief."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Unpack

from beliefdb.client.methods.base import ClientBase
from beliefdb.client.models import Trend
from beliefdb.client.options import (
    BeliefViewOptions,
    ModelOptions,
    ModelParameterOptions,
    ParameterViewOptions,
    PredictionOptions,
    Prior,
)
from beliefdb.client.session import get_belief_path
from beliefdb.schemas import responses


class QuestionMethods(ClientBase):
    """Ask statistical questions about one belief."""

    def probability(
        self,
        name: str,
        *,
        above: float | None = None,
        below: float | None = None,
        **view: Unpack[ModelParameterOptions],
    ) -> float:
        """Return the posterior probability that a parameter is greater than `above` and less than `below`."""
        path = get_belief_path(name, "/probability")
        response = self.session.get_json(
            responses.ProbabilityResponse, path, above=above, below=below, **view
        )
        return response.probability

    def quantiles(
        self, name: str, q: Iterable[float], **view: Unpack[ModelParameterOptions]
    ) -> list[responses.Number]:
        """Return the posterior quantile of a parameter for each probability in `q`."""
        path = get_belief_path(name, "/quantiles")
        return self.session.get_json(responses.QuantilesResponse, path, q=q, **view).quantiles

    def predict(
        self,
        name: str,
        *,
        at_least: float | None = None,
        at_most: float | None = None,
        **options: Unpack[PredictionOptions],
    ) -> responses.PredictionResponse:
        """Summarize the predictive distribution, with the probability between `at_least` and `at_most`."""
        path = get_belief_path(name, "/predictive")
        query = self._order_named_columns(name, {"at_least": at_least, "at_most": at_most, **options})
        return self.session.get_json(responses.PredictionResponse, path, **query)

    def samples(
        self,
        name: str,
        n: int = 1000,
        *,
        seed: int | None = None,
        of: Literal["posterior", "predictive"] = "posterior",
        **options: Unpack[PredictionOptions],
    ) -> dict[str, list[Any]]:
        """Return `n` samples of each variable of the posterior or the predictive distribution."""
        path = get_belief_path(name, "/samples")
        query = self._order_named_columns(name, {"n": n, "seed": seed, "of": of, **options})
        return self.session.get_json(responses.SamplesResponse, path, **query).samples

    def density(self, name: str, **view: Unpack[ParameterViewOptions]) -> responses.DensityResponse:
        """Return the prior, likelihood and posterior of a parameter, evaluated on a grid."""
        return self.session.get_json(responses.DensityResponse, get_belief_path(name, "/density"), **view)

    def what_if(
        self,
        name: str,
        *,
        priors: Iterable[Prior] | None = None,
        batch: Mapping[str, Any] | None = None,
        include: Sequence[str] = (),
        **view: Unpack[ParameterViewOptions],
    ) -> list[responses.Scenario]:
        """Return the posteriors that other `priors` or one more `batch` would give. Nothing is written."""
        if batch:
            batch = self._order_named_columns(name, batch)
        path = get_belief_path(name, "/what-if")
        body = {"priors": priors, "batch": batch}
        return self.session.post_json(responses.WhatIfResponse, path, body, include=include, **view).results

    def changepoint(
        self, name: str, *, limit: int | None = None, **view: Unpack[ModelOptions]
    ) -> responses.ChangePointResponse:
        """Return the `limit` most probable times of a single change in the data of belief `name`."""
        path = get_belief_path(name, "/changepoint")
        return self.session.get_json(responses.ChangePointResponse, path, limit=limit, **view)

    def trend(self, name: str, *, period: str | None = None, **view: Unpack[ModelOptions]) -> Trend:
        """Return each period's data against its prediction, and the parameter's current level.

        `period` is "hour", "day", "week", "month" or "year". By default, it depends on the data.
        """
        return self.session.get_json(Trend, get_belief_path(name, "/trend"), period=period, **view)

    def penalized(
        self,
        name: str,
        penalty: Literal["l1", "l2"],
        strength: float,
        *,
        unpenalized: Sequence[str] = (),
        **view: Unpack[BeliefViewOptions],
    ) -> dict[str, responses.Number]:
        """Return the lasso ("l1") or ridge ("l2") coefficients of a linear regression, keyed by feature."""
        path = get_belief_path(name, "/penalized")
        query = {"penalty": penalty, "strength": strength, "unpenalized": unpenalized, **view}
        return self.session.get_json(responses.PenalizedResponse, path, **query).coefficients
