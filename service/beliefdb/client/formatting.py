"""Format responses as tables, and render the tables for a terminal or a notebook."""

import html
import math
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import islice, zip_longest
from typing import Any, NamedTuple

lazy from wcwidth import wcswidth

from beliefdb.client.metadata_formatting import format_metadata
from beliefdb.errors import escape_control_characters
from beliefdb.schemas.display_names import DisplayNames, get_display_name, rename_fields
lazy from beliefdb.schemas import responses
lazy from beliefdb.stats.analysis.collinearity import describe_collinearity, explain_improper_regression

_MAX_INLINE_ITEMS = 12
_MIN_SIGNIFICANT_DIGITS = 4
_MAX_SIGNIFICANT_DIGITS = 15


class TextTable(NamedTuple):
    """Hold the cells of a table, with the lines of text that precede and follow it."""

    preamble: Sequence[str] = ()
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    footnotes: Sequence[str] = ()


def tabulate_belief(belief: responses.BeliefResponse) -> TextTable:
    """Return the definition and totals of `belief`, followed by a table of its estimates."""
    preamble = _describe_belief(belief)
    footnotes = []
    if belief.categories_omitted:
        footnotes.append(f"{belief.categories_omitted:,} less likely ones are not shown.")
    if not belief.proper:
        message = (
            describe_collinear_features(belief)
            or "The posterior is improper, so there are no estimates until more data comes."
        )
        return TextTable(preamble, footnotes=[message])
    if not belief.estimates:
        if "probabilities" not in belief.posterior:
            return TextTable(preamble, footnotes=["No category has been seen yet."])
        # The table replaces the last line of the preamble, which is the posterior.
        probabilities = belief.posterior["probabilities"]
        return tabulate_probabilities("hypothesis", probabilities, preamble[:-1], footnotes)

    if explanation := describe_collinear_features(belief):
        footnotes.append(explanation)
    header = ["parameter", "mean", "median", "sd", f"{format_percent(belief.level)} interval"]
    estimates_by_suffix = {"": belief.estimates}
    if belief.current:
        estimates_by_suffix = {", now": belief.current, ", average": belief.estimates}
        footnotes.append(
            "The data rejects a constant parameter. The posterior is an average over all the data, "
            "and does not describe the present."
        )
    rows = [
        _format_estimate_row(get_display_name(belief.display, name) + suffix, estimate)
        for suffix, estimates in estimates_by_suffix.items()
        for name, estimate in estimates.items()
    ]
    first_estimate = next(iter(belief.estimates.values()))
    if first_estimate.hdi:
        header.append("highest density")
    return TextTable(preamble, header, rows, footnotes)


def tabulate_ranking(ranking: responses.RankingResponse) -> TextTable:
    """Return a row for each unit of `ranking`, with the fitted prior and the findings."""
    rounded_prior = {name: float(format_number(value)) for name, value in ranking.prior.items()}
    name = get_display_name(ranking.display, ranking.parameter)
    preamble = f"{name}, shrunk towards the fitted prior: {format_inline(rounded_prior)}"
    interval_title = f"{format_percent(ranking.level)} interval"
    header = ["rank", "belief", "raw", "shrunk", interval_title, "plausible ranks", "surprise", "unusual"]
    rows = [_format_ranking_row(unit, ranking.parameter) for unit in ranking.units]
    return TextTable([preamble], header, rows, describe_ranking(ranking))


def describe_ranking(ranking: responses.RankingResponse) -> list[str]:
    """Return sentences that count the unusual and the unassessed units, and say if the units are alike."""
    flags = [unit.unusual for unit in ranking.units if unit.unusual is not None]
    sentences = []
    if flags:
        sentences.append(f"Unusual, at a false discovery rate of 5%: {sum(flags):,} of {len(flags):,}.")
    if unassessed_count := len(ranking.units) - len(flags):
        sentences.append(
            f"Not assessed: {unassessed_count:,} of {len(ranking.units):,}. "
            "A unit is assessed if it and two others have data, and the view has no half-life."
        )
    if "mean" in ranking.pooled and not any(flags):
        sentences.append("The units differ no more than chance explains, so their order says little.")
    return sentences


def describe_collinear_features(belief: responses.BeliefResponse) -> str | None:
    """Return a sentence that names the collinear features of a regression, if it has any."""
    if "features" not in belief.known or not belief.totals["n"]:
        return None
    if belief.proper:
        # Rounding makes features such as Celsius and Fahrenheit independent in exact arithmetic.
        clause = describe_collinearity(belief.known["features"], belief.posterior["precision"])
        return clause and f"Up to rounding error, {clause}, so their separate coefficients mean nothing."
    explanation = explain_improper_regression(belief.known, belief.totals, belief.posterior)
    return explanation and f"{explanation[0].upper()}{explanation[1:]}."


def tabulate_trend(trend: responses.TrendResponse) -> TextTable:
    """Return the current level of `trend`, followed by a row for each period."""
    current, percent = trend.current, format_percent(trend.level)
    headline = (
        f"{get_display_name(trend.display, trend.parameter)} is now "
        f"{format_number(current.mean, current.interval)}, "
        f"{percent} interval {format_interval(current.interval)}"
    )
    header = ["period", "observed", f"{percent} prediction", "surprise", "level", f"{percent} interval"]
    rows = [
        [
            format_inline(period.observed_at),
            format_number(period.mle, period.predictive_interval),
            format_interval(period.predictive_interval),
            format_number(period.surprise),
            format_number(period.estimate.mean, period.estimate.interval),
            format_interval(period.estimate.interval),
        ]
        for period in trend.periods
    ]
    footnote = f"The model is {trend.model}."
    if trend.log_bayes_factor is not None:
        log_bayes_factor = format_number(trend.log_bayes_factor)
        footnote += f" The log Bayes factor against a constant parameter is {log_bayes_factor}."
    return TextTable([headline], header if rows else (), rows, [footnote])


def tabulate_probabilities(
    title: str, probabilities: dict[str, float], preamble: Sequence[str] = (), footnotes: Sequence[str] = ()
) -> TextTable:
    """Return a row for each item of `probabilities`. `title` is the header of the column of names."""
    rows = [[name, format_number(probability)] for name, probability in probabilities.items()]
    return TextTable(preamble, [title, "probability"], rows, footnotes)


def describe_origin(origin: responses.EntryOrigin | None) -> str:
    """Return the file and the lines that an entry came from, or the import that it undoes."""
    if origin is None:
        return ""
    if origin.undoes:
        return f"undoes import {origin.undoes}"
    source = origin.file or f"import {origin.import_id}"
    if origin.lines is None:
        return f"{source}, no longer there"
    first_line, last_line = origin.lines
    return (
        f"{source}, line {first_line}"
        if first_line == last_line
        else f"{source}, lines {first_line} to {last_line}"
    )


def format_headline_cells(
    estimates: dict[str, responses.Estimate], posterior: dict[str, Any], display: DisplayNames
) -> list[str]:
    """Return the name, mean and interval of the first estimate, or the most probable hypothesis, if any."""
    for parameter, estimate in estimates.items():
        mean = format_number(estimate.mean, estimate.interval)
        return [get_display_name(display, parameter), mean, format_interval(estimate.interval)]
    if probabilities := posterior.get("probabilities"):
        hypothesis = max(probabilities, key=probabilities.get)
        return [hypothesis, format_number(probabilities[hypothesis])]
    return []


def format_number(value: float | None, interval: responses.Interval | None = None) -> str:
    """Format `value` to 4 significant digits, or "-" if it is None.

    Use more digits if needed to distinguish the ends of `interval`, or to show the whole integer part.
    """
    if value is None:
        return "-"
    magnitude = abs(value)
    digits = _MIN_SIGNIFICANT_DIGITS
    low, high = interval or (None, None)
    if low is not None and high is not None and 0 < high - low < magnitude:
        digits = max(digits, 2 + math.ceil(math.log10(magnitude) - math.log10(high - low)))
    if 1 <= magnitude < 10**_MAX_SIGNIFICANT_DIGITS:
        digits = max(digits, len(f"{magnitude:.0f}"))
    return f"{value:.{min(digits, _MAX_SIGNIFICANT_DIGITS)}g}"


def format_interval(interval: responses.Interval | None) -> str:
    """Format `interval` as "LOW to HIGH", or "-" if it is None."""
    if not interval:
        return "-"
    return " to ".join(format_number(bound, interval) for bound in interval)


def format_percent(level: float) -> str:
    """Format the credible `level` as a percentage, such as "95%" or "99.9%"."""
    return f"{level * 100:.12g}%"


def format_probability(probability: float) -> str:
    """Format `probability` as a percentage with one decimal, without rounding it to 0% or 100%."""
    if probability < 0.001:
        return "<0.1%"
    if probability > 0.999:
        return ">99.9%"
    return f"{probability:.1%}"


def format_inline(value: Any, nested: bool = False, digits: int = 10) -> str:
    """Format hyperparameters, totals, a time or a string on one line, with `digits` significant digits.

    If `nested` is true, a collection is put in parentheses, and None is "-" instead of "".
    """
    if isinstance(value, dict | list | tuple):
        text = _format_collection(value, digits)
        return f"({text})" if nested else text
    if isinstance(value, datetime):
        return value.replace(tzinfo=None).isoformat(" ", "seconds").removesuffix(" 00:00:00")
    if isinstance(value, float):
        return f"{value:.{digits}g}"
    if value is None:
        return "-" if nested else ""
    return str(value)


def render_text(table: TextTable) -> str:
    """Render `table` with aligned columns, escaping the control characters that a terminal would execute."""
    rows = [[escape_control_characters(cell) for cell in row] for row in (table.header, *table.rows)]
    widths = [max(map(_get_display_width, column)) for column in zip_longest(*rows, fillvalue="")]
    blocks = (
        "\n".join(map(escape_control_characters, table.preamble)),
        "\n".join(_align_row(row, widths) for row in rows),
        "\n".join(map(escape_control_characters, table.footnotes)),
    )
    return "\n\n".join(block for block in blocks if block)


def render_html(table: TextTable) -> str:
    """Render `table` as HTML for a notebook."""
    table_html = ""
    if table.rows:
        header_html = _render_elements("th", table.header)
        rows_html = "".join(f"<tr>{_render_elements('td', row)}</tr>" for row in table.rows)
        table_html = f"<table><thead><tr>{header_html}</tr></thead><tbody>{rows_html}</tbody></table>"
    return _render_elements("div", table.preamble) + table_html + _render_elements("div", table.footnotes)


def _describe_belief(belief: responses.BeliefResponse) -> list[str]:
    """Return a title line for `belief`, and a line for each of its attributes that is not empty."""
    title = f"{belief.name}: {belief.family}, version {belief.version}"
    if belief.archived:
        title += ", archived"
    attributes = {
        "description": belief.description,
        **format_metadata(belief.labels, belief.display, belief.alert),
        "known": belief.known,
        "prior": belief.prior,
        "rationale": belief.rationale,
        "view": belief.view,
        "data": rename_fields(belief.totals, belief.display),
        "posterior": belief.posterior,
    }
    return [title, *(f"{label}: {format_inline(value)}" for label, value in attributes.items() if value)]


def _format_estimate_row(parameter: str, estimate: responses.Estimate) -> list[str]:
    """Return the cells for the `estimate` of `parameter` in a belief's table."""
    row = [
        parameter,
        format_number(estimate.mean, estimate.interval),
        format_number(estimate.median, estimate.interval),
        format_number(estimate.sd),
        format_interval(estimate.interval),
    ]
    if estimate.hdi:
        row.append(", ".join(map(format_interval, estimate.hdi)))
    return row


def _format_ranking_row(unit: responses.RankedUnit, parameter: str) -> list[str]:
    """Return the cells for `unit` in the table of a ranking by `parameter`."""
    interval = unit.estimates[parameter].interval
    return [
        format_number(unit.rank),
        unit.name,
        format_number(unit.raw, interval),
        format_number(unit.shrunk, interval),
        format_interval(interval),
        format_interval(unit.rank_interval),
        format_number(unit.surprise),
        {True: "yes", False: "", None: "not assessed"}[unit.unusual],
    ]


def _format_collection(collection: dict[str, Any] | Sequence[Any], digits: int) -> str:
    """Join the first items of `collection` with commas, and add "..." if there are more."""
    if isinstance(collection, dict):
        texts = [
            f"{name} {format_inline(item, nested=True, digits=digits)}"
            for name, item in islice(collection.items(), _MAX_INLINE_ITEMS)
        ]
    else:
        texts = [format_inline(item, nested=True, digits=digits) for item in collection[:_MAX_INLINE_ITEMS]]
    if len(collection) > _MAX_INLINE_ITEMS:
        texts.append("...")
    return ", ".join(texts)


def _align_row(cells: Sequence[str], widths: Sequence[int]) -> str:
    """Pad `cells` to the column `widths` and join them. A row can have fewer cells than there are columns."""
    padded_cells = (
        cell + " " * (width - _get_display_width(cell)) for cell, width in zip(cells, widths, strict=False)
    )
    return "  ".join(padded_cells).rstrip()


def _get_display_width(text: str) -> int:
    """Return the number of terminal columns that `text` occupies. ASCII text does not import wcwidth."""
    return len(text) if text.isascii() else wcswidth(text)


def _render_elements(tag: str, texts: Iterable[str]) -> str:
    """Escape each of `texts` and wrap it in an HTML element `tag`."""
    # Without these classes, a notebook typesets the text between two dollar signs as mathematics.
    return "".join(
        f'<{tag} class="tex2jax_ignore mathjax_ignore">{html.escape(text)}</{tag}>' for text in texts
    )
