"""Lay out a figure and encode it as SVG or PNG, in one style, with user-supplied text rendered literally."""

import logging
import math
import textwrap
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from importlib.metadata import distribution
from io import BytesIO
from threading import Lock
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import font_manager, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from wcwidth import wcswidth

from beliefdb.errors import escape_control_characters
from beliefdb.plots.dark_theme import FIGURE_ID, add_dark_theme
from beliefdb.schemas.display_names import DisplayNames, get_display_name

# These colours are distinguishable with any colour vision deficiency.
BLUE = "#0b62a4"
ORANGE = "#c2570c"
GRAY = "#667080"
SERIES_COLORS = [BLUE, ORANGE, "#00876c", "#a64d9a", GRAY, "#9a7d00"]

_DPI = 96
# All lengths are in pixels at `_DPI`.
_CHARACTER_WIDTH = 7.4
_LINE_HEIGHT = 18
_RIGHT_MARGIN = 28
_BOTTOM_MARGIN = 48

_MIN_AXIS_MAGNITUDE = 1e-290
_OPTIONAL_FALLBACK_FONTS = ["Noto Sans CJK JP", "Noto Sans", "PingFang SC", "Arial Unicode MS"]
_ZERO_WIDTH_SPACE = "\u200b"

# matplotlib's settings and fonts are shared by all threads.
_render_lock = Lock()


class Canvas:
    """A figure with one set of axes.

    The margins are estimated from character counts, because measuring the text would double the render time.
    """

    def __init__(self, width: int) -> None:
        """Create an empty figure that is `width` pixels wide."""
        self.width = width
        self._axes_height = max(190, round(width * 0.38))
        self._left_margin = 58
        self._figure = Figure(dpi=_DPI)
        self._figure.set_gid(FIGURE_ID)
        self.axes: Axes = self._figure.add_axes((0, 0, 1, 1))
        self._title = ""
        self.display: DisplayNames = {}

    def set_title(self, text: str) -> None:
        """Set the title to `text`, truncated and wrapped to the width of the figure."""
        self._title = self._wrap_text(truncate_label(text, 200), font_scale=1.2)

    def format_axis_name(self, key: str, is_vertical: bool = False) -> str:
        """Return the display name of the field or parameter `key`, shortened to fit along an axis."""
        length = self._axes_height if is_vertical else 0.6 * self.width
        return truncate_label(get_display_name(self.display, key), int(length / _CHARACTER_WIDTH))

    def draw_message(self, text: str) -> None:
        """Show `text` instead of the axes."""
        self.axes.set_axis_off()
        self._axes_height = 40
        self._left_margin = 14
        self.axes.text(0, 0.5, self._wrap_text(text), va="top", color=GRAY)

    def set_row_labels(self, labels: Sequence[str], row_height: int = 22) -> None:
        """Divide the y-axis into one row of `row_height` pixels for each of `labels`, from the top down."""
        max_label_width = int(self.width * 0.36 / _CHARACTER_WIDTH)
        tick_labels = [truncate_label(label, max_label_width) for label in labels]
        self._left_margin = round(24 + _CHARACTER_WIDTH * max(map(wcswidth, tick_labels), default=0))
        self._axes_height = max(90, row_height * len(labels))
        self.axes.set_yticks(range(len(labels)), tick_labels)
        self.axes.set_ylim(len(labels) - 0.4, -0.6)
        self.axes.tick_params(axis="y", length=0)

    def hide_y_axis(self) -> None:
        """Hide the y-axis, for a density, whose absolute values are not informative."""
        self.axes.set_yticks([])
        self.axes.spines["left"].set_visible(False)
        self._left_margin = 28

    def set_linear_scale(
        self, axis: Axis, low: float, high: float, as_percent: bool = False, integer_ticks: bool = False
    ) -> None:
        """Set the limits of `axis` to `low` and `high`, and add as many ticks as fit.

        The labels have enough significant digits to be distinct. A range too narrow for that is widened.
        """
        magnitude = max(abs(low), abs(high), _MIN_AXIS_MAGNITUDE)
        padding = max(1e-12 * magnitude - (high - low), 0) if magnitude > _MIN_AXIS_MAGNITUDE else 1.0
        low, high = low - padding, high + padding
        span = high - low
        digits = min(15, max(4, 3 + math.ceil(math.log10(magnitude / span + 1e-9))))
        multiplier, suffix = (100, "%") if as_percent else (1, "")

        def format_tick(value: float) -> str:
            """Return the label of `value`. One that differs from 0 only by rounding error is shown as 0."""
            rounded = float(f"{value * multiplier:.{digits}g}") if abs(value) > 1e-9 * span else 0
            precision = 15 if abs(rounded) < 1e13 else digits
            return f"{rounded:,.{precision}g}{suffix}"

        is_x_axis = axis is self.axes.xaxis
        if is_x_axis:
            self.axes.set_xlim(low, high)
            axes_width = self.width - self._left_margin - _RIGHT_MARGIN
            sample_labels = [format_tick(low + span * fraction) for fraction in (0.37, 0.83)]
            label_width = _CHARACTER_WIDTH * max(map(len, sample_labels))
            max_intervals = int(max(2, min(7, axes_width / (label_width + 20))))
            # A long label at either end of the axis would extend beyond the figure.
            inset = max(0, label_width / 2 - _RIGHT_MARGIN) / axes_width * span
        else:
            self.axes.set_ylim(low, high)
            max_intervals = 5
            inset = 0
        locator = ticker.MaxNLocator(
            max_intervals, steps=[1, 2, 5, 10], integer=integer_ticks, min_n_ticks=1 if integer_ticks else 2
        )
        ticks = [tick for tick in locator.tick_values(low, high) if low + inset <= tick <= high - inset]
        labels = [format_tick(tick) for tick in ticks]
        if ticks:
            axis.set_ticks(ticks, labels)
        else:
            midpoint = (low + high) / 2
            axis.set_ticks([midpoint], [format_tick(midpoint)])
        if not is_x_axis:
            self._left_margin = round(38 + _CHARACTER_WIDTH * max(map(len, labels), default=0))

    def set_log_x_scale(self, low: float, high: float) -> None:
        """Make the x-axis logarithmic from `low` to `high`, with ticks at up to five powers of 10."""
        min_exponent = math.ceil(math.log10(low))
        max_exponent = math.floor(math.log10(high))
        step = 1 + (max_exponent - min_exponent) // 5
        ticks = [10.0**exponent for exponent in range(min_exponent, max_exponent + 1, step)]
        self.axes.set(xscale="log", xlim=(low, high))
        self.axes.xaxis.set_ticks(ticks, [f"{tick:g}" for tick in ticks])
        self.axes.minorticks_off()

    def encode_image(self, image_format: str) -> bytes:
        """Lay out the figure and return it in `image_format`, "svg" or "png", without variable metadata."""
        self._apply_layout()
        options: dict[str, Any]
        if image_format == "svg":
            options = {"metadata": {"Date": None, "Creator": None, "Type": None, "Format": None}}
        else:
            options = {"dpi": 1.5 * _DPI, "metadata": {"Software": None}, "pil_kwargs": {"compress_level": 2}}
        buffer = BytesIO()
        self._figure.savefig(buffer, format=image_format, **options)
        return add_dark_theme(buffer.getvalue()) if image_format == "svg" else buffer.getvalue()

    def _apply_layout(self) -> None:
        """Set the height of the figure, and position the title, the legend and the axes from the top down."""
        handles, labels = self.axes.get_legend_handles_labels()
        legend_column_width = _CHARACTER_WIDTH * max(map(wcswidth, labels), default=1) + 42
        legend_column_count = max(1, int(self.width / legend_column_width))
        legend_height = _LINE_HEIGHT * math.ceil(len(labels) / legend_column_count) + 12
        title_height = _LINE_HEIGHT * (self._title.count("\n") + 1) + 10
        height = title_height + legend_height + self._axes_height + _BOTTOM_MARGIN
        self._figure.set_size_inches(self.width / _DPI, height / _DPI)
        axes_rectangle = (
            self._left_margin / self.width,
            _BOTTOM_MARGIN / height,
            1 - (self._left_margin + _RIGHT_MARGIN) / self.width,
            self._axes_height / height,
        )
        self.axes.set_position(axes_rectangle)
        self._figure.text(12 / self.width, 1 - 7 / height, self._title, va="top", size=10.5, weight="bold")
        if labels:
            anchor = 4 / self.width, 1 - (title_height - 4) / height
            self._figure.legend(
                handles, labels, loc="upper left", bbox_to_anchor=anchor, ncols=legend_column_count
            )

    def _wrap_text(self, text: str, font_scale: float = 1) -> str:
        """Return `text` wrapped to the width of the figure, allowing for double-width characters."""
        columns_per_line = (self.width - 24) / _CHARACTER_WIDTH / font_scale
        characters_per_line = columns_per_line * len(text) / max(1, wcswidth(text))
        return textwrap.fill(text, max(1, int(characters_per_line)))


def render_figure(draw: Callable[[Canvas], None], image_format: str, width: int) -> bytes:
    """Call `draw` on a new canvas that is `width` pixels wide, and return the image in `image_format`."""
    with _render_lock, mpl.rc_context(_load_style()), warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.filterwarnings("ignore", "Glyph .* missing")
        canvas = Canvas(width)
        draw(canvas)
        return canvas.encode_image(image_format)


def truncate_label(text: str, max_width: int = 32) -> str:
    """Return `text` with control characters escaped, shortened to `max_width` columns.

    The middle is elided, because names often differ only at their end.
    """
    escaped = escape_control_characters(text)
    label = escaped
    for suffix_length in range(max_width // 2, 0, -1):
        if wcswidth(label) <= max_width:
            break
        label = f"{escaped[: suffix_length - 1]}…{escaped[-suffix_length:]}"
    # matplotlib omits from the legend any label that starts with an underscore.
    return _ZERO_WIDTH_SPACE + label if label.startswith("_") else label


@cache
def _load_style() -> dict[Any, Any]:
    """Register the bundled Japanese font, and return the matplotlib settings for all figures."""
    logging.getLogger("matplotlib").setLevel(logging.ERROR)  # it warns of each font that has no bold weight
    japanese_font_path = distribution("matplotlib-fontja").locate_file("matplotlib_fontja/fonts/ipaexg.ttf")
    font_manager.fontManager.addfont(str(japanese_font_path))
    installed_fonts = set(font_manager.get_font_names())
    fallback_fonts = [font for font in _OPTIONAL_FALLBACK_FONTS if font in installed_fonts]
    return {
        "font.family": ["DejaVu Sans", "IPAexGothic", *fallback_fonts, "sans-serif"],
        "font.sans-serif": ["DejaVu Sans"],
        "font.size": 9,
        "text.parse_math": False,
        "text.usetex": False,
        "svg.fonttype": "none",
        "svg.hashsalt": "beliefdb",
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.edgecolor": GRAY,
        "legend.frameon": False,
        "legend.columnspacing": 1.2,
        "legend.labelspacing": 0.4,
        "legend.handlelength": 1.8,
    }
