"""The client's methods that construct priors."""

from collections.abc import Iterable, Mapping
from typing import Any, Unpack

from beliefdb.client.methods.base import ClientBase
from beliefdb.client.options import (
    Labels,
    Prior,
    ViewOptions,
)
from beliefdb.schemas import responses


class PriorMethods(ClientBase):
    """Elicit, preview and fit priors."""

    def elicit(self, family: str, **statement: Any) -> responses.PriorResponse:
        """Return the prior of `family` that matches `statement`.

        `statement` has `interval` and `level`, or `mean` with `sd` or `sample_size`. It can also have
        `robust` and `known`.
        """
        body = {"family": family, **statement}
        return self.session.post_json(responses.PriorResponse, "/v1/priors/elicit", body)

    def preview(
        self, family: str, prior: Prior, *, known: Mapping[str, Any] | None = None, level: float | None = None
    ) -> responses.PreviewResponse:
        """Return the estimates that `prior` implies before any data, without creating a belief."""
        body = {"family": family, "prior": prior, "known": known}
        return self.session.post_json(responses.PreviewResponse, "/v1/priors/preview", body, level=level)

    def fit_prior(
        self,
        beliefs: Iterable[str] | None = None,
        *,
        prefix: str | None = None,
        labels: Labels | None = None,
        family: str | None = None,
        known: Mapping[str, Any] | None = None,
        batches: Iterable[Mapping[str, Any]] | None = None,
        **view: Unpack[ViewOptions],
    ) -> responses.PriorResponse:
        """Fit a prior by empirical Bayes to stored beliefs, or to `batches` of `family`."""
        body = {
            "beliefs": beliefs,
            "prefix": prefix,
            "labels": labels,
            "family": family,
            "known": known,
            "batches": batches,
        }
        return self.session.post_json(responses.PriorResponse, "/v1/priors/fit", body, **view)
