"""Draw the power of a trial design against the true value."""

from collections.abc import Sequence
from operator import attrgetter

from beliefdb.plots.canvas import BLUE, GRAY, ORANGE, Canvas
from beliefdb.schemas.responses import DesignResult


def draw_power(
    canvas: Canvas, results: Sequence[DesignResult], rule_value: float, is_proportion: bool
) -> None:
    """Draw the probability of each way to stop in `results`, and a line at the success rule's value."""
    results = sorted(results, key=attrgetter("true_value"))
    true_values = [result.true_value for result in results]
    curves = {("success", BLUE, "-"): [result.success_probability for result in results]}
    if any(result.futility_probability for result in results):
        curves["futility", ORANGE, "--"] = [result.futility_probability for result in results]
    for (label, color, line_style), probabilities in curves.items():
        canvas.axes.plot(
            true_values, probabilities, color=color, linestyle=line_style, marker=".", label=label
        )
    canvas.axes.axvline(rule_value, color=GRAY, linestyle=":", label="value in the success rule")
    low, high = min(true_values[0], rule_value), max(true_values[-1], rule_value)
    padding = 0.02 * (high - low or high)
    canvas.set_linear_scale(canvas.axes.yaxis, -0.02, 1.02, as_percent=True)
    percentages = range(0, 101, 20)
    canvas.axes.set_yticks(
        [percent / 100 for percent in percentages], [f"{percent}%" for percent in percentages]
    )
    canvas.axes.grid(axis="y", alpha=0.3)
    canvas.set_linear_scale(canvas.axes.xaxis, low - padding, high + padding, as_percent=is_proportion)
    canvas.axes.set(xlabel="true p" if is_proportion else "true rate", ylabel="probability")
