"""Describe a comparison in sentences and a table, for the command line, notebooks and the web page."""

import math
from operator import attrgetter

from beliefdb.client.formatting import (
    TextTable,
    format_inline,
    format_number,
    format_percent,
    format_probability,
)
from beliefdb.schemas.display_names import get_display_name
lazy from beliefdb.schemas import responses

_MAX_DECIMALS = 9
# Estimates that are closer than this differ only by rounding.
_ROUNDING_TOLERANCE = 1e-14


def tabulate_comparison(comparison: responses.ComparisonResponse) -> TextTable:
    """Return the decision, a row for each belief with data, and the names of those without."""
    results = [result for result in comparison.results if result.has_data]
    empty_names = [result.name for result in comparison.results if not result.has_data]
    footnotes = []
    if not results:
        results = comparison.results
    elif empty_names:
        footnotes.append(f"Without data: {', '.join(empty_names)}")
    if comparison.sample_ratio and comparison.sample_ratio.p_value is not None:
        footnotes.append(
            f"The p-value of the sample sizes under the allocation is {comparison.sample_ratio.p_value:.2g}."
        )
    extreme = "highest" if comparison.goal == "max" else "lowest"
    columns = {
        "belief": [result.name for result in results],
        f"observed {_get_observed_name(comparison)}": [
            _format_values([_get_observed(comparison, result)], comparison.is_proportion)[0]
            for result in results
        ],
    }
    if len(results) > 1:
        if results[0].probability_best is not None:
            columns[f"chance of {extreme}"] = list(map(_format_chance, results))
        has_loss = results[0].expected_loss is not None and not comparison.is_log_median
        if has_loss and len(results) == len(comparison.results):
            columns["expected loss"] = [_format_loss(result, comparison.is_proportion) for result in results]
        if comparison.control in columns["belief"]:
            columns |= _format_contrast_columns(comparison, columns["belief"])
    rows = list(zip(*columns.values(), strict=True))
    return TextTable(describe_comparison(comparison), list(columns), rows, footnotes)


def describe_comparison(comparison: responses.ComparisonResponse) -> list[str]:
    """Return sentences with the decision and the observed figures, followed by the warnings."""
    decision = comparison.decision
    if decision.status == "winner":
        verdict = f"{decision.winner} is the winner, with {format_percent(comparison.level)} confidence."
    elif decision.status == "equivalent":
        verdict = f"The arms are equivalent: {decision.reason}."
    elif decision.needs_more_data:
        verdict = f"No winner yet; keep collecting: {decision.reason}."
    else:
        verdict = f"No decision is possible: {decision.reason}."
    return [
        sentence for sentence in (verdict, _describe_figures(comparison), *comparison.warnings) if sentence
    ]


def _describe_figures(comparison: responses.ComparisonResponse) -> str | None:
    """Return a sentence that sets the best other arm with data against the control, or else the runner-up."""
    if not any(result.has_data for result in comparison.results):
        return "No belief has data, so the table compares the priors."
    results = [result for result in comparison.results if result.observed is not None]
    if len(results) < 2:
        return None
    results.sort(key=attrgetter("observed"), reverse=comparison.goal == "max")
    baseline = next((result for result in results if result.name == comparison.control), results[1])
    arm = next(result for result in results if result is not baseline)
    value, baseline_value = (_get_observed(comparison, result) or 0.0 for result in (arm, baseline))
    difference = value - baseline_value
    parameter = _get_observed_name(comparison)
    subject = arm.name if parameter == "p" else f"The {parameter} of {arm.name}"
    if math.isclose(value, baseline_value, rel_tol=_ROUNDING_TOLERANCE):
        (value_text,) = _format_values([value], comparison.is_proportion)
        return f"{subject} is level with {baseline.name}, at {value_text}."
    value_text, baseline_text = _format_values([value, baseline_value], comparison.is_proportion)
    amount = _format_amount(abs(difference), comparison.is_proportion)
    direction = "higher" if difference > 0 else "lower"
    return f"{subject} is {amount} {direction} than {baseline.name}, {value_text} against {baseline_text}."


def _get_observed_name(comparison: responses.ComparisonResponse) -> str:
    """Return the display name of the quantity that `_get_observed` returns."""
    return get_display_name(
        comparison.display, "median" if comparison.is_log_median else comparison.parameter
    )


def _get_observed(
    comparison: responses.ComparisonResponse, result: responses.ComparisonResult
) -> float | None:
    """Return the estimate of `result` from its data, as a median if the parameter is the logarithm of one."""
    if comparison.is_log_median and result.observed is not None:
        return math.exp(result.observed)
    return result.observed


def _format_chance(result: responses.ComparisonResult) -> str:
    """Format the probability of being best among the beliefs that the table shows."""
    probability = result.probability_best_with_data
    if probability is None:
        probability = result.probability_best
    return "-" if probability is None else format_probability(probability)


def _format_loss(result: responses.ComparisonResult, is_proportion: bool) -> str:
    """Format the expected loss of `result`, in percentage points if `is_proportion`."""
    if is_proportion and result.expected_loss is not None:
        points = 100 * result.expected_loss
        return "<0.0001 points" if points < 1e-4 else f"{format_number(points)} points"
    return format_number(result.expected_loss)


def _format_contrast_columns(
    comparison: responses.ComparisonResponse, names: list[str]
) -> dict[str, list[str]]:
    """Return the columns of the intervals against the control, and of the probabilities of any margins."""
    contrasts_by_name = {contrast.name: contrast for contrast in comparison.contrasts}
    columns = {}
    for kind in ("difference", "ratio"):
        contrasts = [getattr(contrasts_by_name.get(name), kind, None) for name in names]
        example = next(filter(None, contrasts), None)
        if example is None:
            continue
        in_points = comparison.is_proportion and kind == "difference"
        title = "difference of logarithms" if comparison.is_log_median and kind == "difference" else kind
        columns[f"{title}, {format_percent(comparison.level)} interval"] = [
            "control" if name == comparison.control else _format_contrast(contrast, in_points)
            for name, contrast in zip(names, contrasts, strict=True)
        ]
        if example.margin is not None:
            direction = "above" if comparison.goal == "max" else "below"
            columns[f"chance of {title} {direction} {format_inline(example.margin)}"] = [
                format_probability(contrast.probability) if contrast else "" for contrast in contrasts
            ]
    return columns


def _format_contrast(contrast: responses.Contrast | None, in_points: bool) -> str:
    """Format the interval of `contrast`, in percentage points if `in_points`."""
    if contrast is None:
        return "-"
    text = " to ".join(_format_values(list(contrast.interval), in_points))
    return f"{text.replace('%', '')} points" if in_points else text


def _format_values(values: list[float | None], as_percent: bool) -> list[str]:
    """Format `values` with the same decimals, enough for two digits of each and of their difference."""
    factor, suffix = (100, "%") if as_percent else (1, "")
    numbers = [factor * value for value in values if value is not None]
    magnitude = max(map(abs, numbers), default=0)
    # A percentage has a decimal and is never rounded to 100. Any other number has three digits.
    distances = [1, magnitude, 100 - magnitude] if as_percent else [magnitude / 10]
    distances.append(max(numbers, default=0) - min(numbers, default=0))
    resolution = min((distance for distance in distances if 0 < distance < math.inf), default=10)
    decimals = 1 - math.floor(math.log10(resolution))
    is_extreme = decimals > _MAX_DECIMALS or magnitude >= 1e15
    digits = min(15, 1 + decimals + math.floor(math.log10(magnitude))) if is_extreme else 0
    format_spec = f".{digits}g" if is_extreme else f"z,.{max(decimals, 0)}f"
    return ["-" if value is None else f"{factor * value:{format_spec}}{suffix}" for value in values]


def _format_amount(amount: float, in_points: bool) -> str:
    """Format the non-negative difference `amount`, in percentage points if `in_points`."""
    (text,) = _format_values([amount], in_points)
    return text.replace("%", " points")
