"""The style sheet with which an SVG figure follows a viewer's preference for a dark colour scheme."""

# The id of the figure's group. It scopes the rules, because a notebook inlines the SVG in its page.
FIGURE_ID = "beliefdb-figure"

_TEXT_COLOR = "#e5eaf0"
_DARK_COLORS_BY_LIGHT_COLOR = {
    "#ffffff": "#1a212b",
    "#000000": _TEXT_COLOR,
    "#0b62a4": "#74b6ee",
    "#c2570c": "#f3a05a",
    "#667080": "#a4afbd",
    "#00876c": "#4fc9a6",
    "#a64d9a": "#dc93d2",
    "#9a7d00": "#d9bd4a",
    "#b4bbc6": "#5d6979",
    "#4a93cf": "#4383b8",
}


def add_dark_theme(svg: bytes) -> bytes:
    """Return matplotlib's `svg` with rules that override its inline colours. Black is SVG's default fill."""
    rules = [f"#{FIGURE_ID}{{fill:{_TEXT_COLOR}}}"]
    rules += [
        f'#{FIGURE_ID} [style*="{attribute}: {light_color}"]{{{attribute}:{dark_color}!important}}'
        for light_color, dark_color in _DARK_COLORS_BY_LIGHT_COLOR.items()
        for attribute in ("fill", "stroke")
    ]
    media_rule = f"@media (prefers-color-scheme:dark){{{''.join(rules)}}}"
    return svg.replace(b"</style>", f"{media_rule}</style>".encode(), count=1)
