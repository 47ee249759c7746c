"""The responses to which the client adds methods, such as table output for terminals and notebooks."""

import base64
import os
from pathlib import Path
from typing import Any

from msgspec import Struct

from beliefdb.client import formatting
from beliefdb.client.comparison_formatting import tabulate_comparison
from beliefdb.client.design_formatting import tabulate_design
from beliefdb.client.frames import FrameLibrary, create_frame
from beliefdb.errors import Invalid
from beliefdb.schemas.responses import (
    BeliefResponse,
    ComparisonResponse,
    DesignResponse,
    RankingResponse,
    TrendResponse,
)
lazy from beliefdb.client import scipy_distributions


class Belief(BeliefResponse, frozen=True, kw_only=True):
    """A belief at one version. After a write, `replayed` is true if the write's key had been used."""

    replayed: bool = False

    def distribution(self, parameter: str | None = None) -> Any:
        """Return the posterior of `parameter` as a frozen scipy.stats distribution.

        The default is the first parameter or, for categories and hypotheses, the joint distribution.
        """
        return scipy_distributions.freeze_posterior(self, parameter)

    def __str__(self) -> str:
        return formatting.render_text(formatting.tabulate_belief(self))

    def _repr_html_(self) -> str:
        return formatting.render_html(formatting.tabulate_belief(self))


class Comparison(ComparisonResponse, frozen=True, kw_only=True):
    def __str__(self) -> str:
        return formatting.render_text(tabulate_comparison(self))

    def _repr_html_(self) -> str:
        return formatting.render_html(tabulate_comparison(self))


class Design(DesignResponse, frozen=True, kw_only=True):
    def __str__(self) -> str:
        return formatting.render_text(tabulate_design(self))

    def _repr_html_(self) -> str:
        return formatting.render_html(tabulate_design(self))


class Ranking(RankingResponse, frozen=True, kw_only=True):
    def to_frame(self, library: FrameLibrary = "pandas") -> Any:
        """Return a data frame with a row for each unit."""
        return create_frame(self.units, library)

    def __str__(self) -> str:
        return formatting.render_text(formatting.tabulate_ranking(self))

    def _repr_html_(self) -> str:
        return formatting.render_html(formatting.tabulate_ranking(self))


class Trend(TrendResponse, frozen=True, kw_only=True):
    def to_frame(self, library: FrameLibrary = "pandas") -> Any:
        """Return a data frame with a row for each period."""
        return create_frame(self.periods, library)

    def __str__(self) -> str:
        return formatting.render_text(formatting.tabulate_trend(self))

    def _repr_html_(self) -> str:
        return formatting.render_html(formatting.tabulate_trend(self))


class Figure(Struct, frozen=True):
    data: bytes
    format: str

    def save(self, file: str | os.PathLike[str]) -> None:
        if Path(file).suffix.lower() in {".svg", ".png"} - {f".{self.format}"}:
            raise Invalid(
                f'this figure is in {self.format}; ask for format="{Path(file).suffix[1:].lower()}"'
            )
        Path(file).write_bytes(self.data)

    def __repr__(self) -> str:
        return f"<a figure in {self.format}>"

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        if self.format == "svg":
            return {"image/svg+xml": self.data.decode()}
        return {"image/png": base64.b64encode(self.data).decode()}
