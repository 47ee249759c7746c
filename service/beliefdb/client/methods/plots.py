"""The client's methods that download figures."""

from collections.abc import Iterable
from typing import Any

from beliefdb.client.methods.base import ClientBase
from beliefdb.client.models import Figure
from beliefdb.client.options import (
    ImageFormat,
    Prior,
)
from beliefdb.client.serialization import encode_json, to_json_value
from beliefdb.client.session import get_belief_path, join_names


class PlotMethods(ClientBase):
    """Download figures. A notebook displays the returned `Figure`, and `Figure.save` writes it to a file."""

    def plot(self, name: str, kind: str = "update", *, format: ImageFormat = "svg", **options: Any) -> Figure:
        """Plot belief `name` as "update", "trajectory", "sequence", "predictive", "priors" or "trend".

        `options` can contain a view, `width`, and the query parameters of that `kind`.
        """
        if options.get("priors") is not None:
            options["priors"] = _format_json(options["priors"])
        path = get_belief_path(name)
        return self._fetch_figure(path, format, kind=kind, **self._order_named_columns(name, options))

    def plot_comparison(
        self, beliefs: Iterable[str] | None = None, *, format: ImageFormat = "svg", **options: Any
    ) -> Figure:
        """Plot the posteriors of `beliefs`, or of those that the options `prefix` and `labels` select."""
        return self._fetch_figure("/v1/comparisons", format, beliefs=join_names(beliefs), **options)

    def plot_ranking(
        self, beliefs: Iterable[str] | None = None, *, format: ImageFormat = "svg", **options: Any
    ) -> Figure:
        """Plot the ranking of `beliefs`, or of those that the options `prefix` and `labels` select."""
        return self._fetch_figure("/v1/rankings", format, beliefs=join_names(beliefs), **options)

    def plot_prior(
        self, family: str, prior: Prior, *, known: Any = None, format: ImageFormat = "svg", **options: Any
    ) -> Figure:
        """Plot `prior` without creating a belief."""
        query = {"family": family, "prior": _format_json(prior), "known": _format_json(known)}
        return self._fetch_figure("/v1/priors", format, **query, **options)

    def plot_design(
        self,
        family: str,
        prior: Prior,
        *,
        format: ImageFormat = "svg",
        width: int | None = None,
        **design: Any,
    ) -> Figure:
        """Plot the power of a trial against the true value. `design` has the options of `Client.design`."""
        design_json = _format_json({"family": family, "prior": prior, **design})
        return self._fetch_figure("/v1/designs", format, design=design_json, width=width)

    def _fetch_figure(self, resource_path: str, format: ImageFormat, /, **query: Any) -> Figure:
        """Download the plot of the resource at `resource_path`."""
        chunks = self.session.stream_bytes(f"{resource_path}/plot.{format}", **query)
        return Figure(b"".join(chunks), format)


def _format_json(value: Any) -> str:
    """Return `value` as JSON text, for use as a query parameter."""
    return encode_json(to_json_value(value)).decode()
