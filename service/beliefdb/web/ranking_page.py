"""The contents of the page that ranks beliefs: the unusual units, and a row for each unit with data."""

from statistics import median
from typing import NamedTuple

from beliefdb.schemas.responses import RankedUnit, RankingResponse
from beliefdb.web.value_formatting import FormattedEstimate, format_estimate, format_rounded
from beliefdb.web.wording import Wording


class UnitRow(NamedTuple):
    """One ranked unit. If it is unusual, `direction` is "high" or "low"."""

    unit: RankedUnit
    direction: str | None
    observed: str
    adjusted: FormattedEstimate


class RankingPage(NamedTuple):
    """A ranking. `typical` is the median of the adjusted values of the units that are not unusual."""

    ranking: RankingResponse
    wording: Wording
    typical: str
    rows: list[UnitRow]
    unusual_rows: list[UnitRow]
    empty_names: list[str]


def build_ranking_page(ranking: RankingResponse) -> RankingPage:
    """Return the page of `ranking`. Its most surprising unusual unit comes first."""
    wording = Wording(ranking.family, {}, ranking.display or {})
    as_percent = wording.is_percent(ranking.parameter)
    units = [unit for unit in ranking.units if unit.rank is not None]
    typical = median(unit.shrunk or 0 for unit in [unit for unit in units if not unit.unusual] or units)
    rows = [
        UnitRow(
            unit,
            _get_direction(unit, typical),
            "-" if unit.raw is None else format_rounded(unit.raw, as_percent),
            format_estimate(unit.estimates[ranking.parameter], as_percent),
        )
        for unit in units
    ]
    unusual_rows = sorted((row for row in rows if row.direction), key=lambda row: row.unit.surprise or 0)
    empty_names = [unit.name for unit in ranking.units if unit.rank is None]
    return RankingPage(ranking, wording, format_rounded(typical, as_percent), rows, unusual_rows, empty_names)


def _get_direction(unit: RankedUnit, typical: float) -> str | None:
    """Return the side of `typical` on which `unit` lies, or None unless it is unusual."""
    if not unit.unusual:
        return None
    return "high" if ((unit.shrunk or 0) if unit.raw is None else unit.raw) > typical else "low"
