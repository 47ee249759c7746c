"""The words for a belief's parameters and data: its own display names where it has them."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from beliefdb.client.formatting import format_inline
from beliefdb.schemas.responses import Estimate
from beliefdb.stats.families import FAMILIES
from beliefdb.web.value_formatting import format_exact, format_quantity

_DEFAULT_NOUNS = {
    "p": "proportion",
    "n": "number of values",
    "sd": "standard deviation",
    "x": "features",
    "y": "responses",
}
_MAX_LISTED_ITEMS = 50


class Wording(NamedTuple):
    """Names the parameters and the data of one belief, or of several with the same family."""

    family: str
    known: Mapping[str, Any]
    display: Mapping[str, str]

    @classmethod
    def from_belief(cls, belief: Any) -> Self:
        """Return the wording of any response that has `family`, `known` and `display`."""
        return cls(belief.family, belief.known, belief.display)

    def get_noun(self, field: str) -> str:
        """Return the display name of `field`, a parameter or a field of the data, or else its default."""
        if field in self.display or self._is_named_by_user(field):
            return self.display.get(field, field)
        if field == "failures" and "successes" in self.display:
            return "others"
        return _DEFAULT_NOUNS.get(field, field.replace("_", " "))

    def is_percent(self, parameter: str) -> bool:
        """Return whether the pages show `parameter` in percent."""
        is_proportion = parameter in FAMILIES[self.family].labels.proportions
        return is_proportion or self.family == "dirichlet_multinomial"

    def select_headline_parameter(self, estimates: Mapping[str, Estimate]) -> str | None:
        """Return the parameter of `estimates` that summarizes the belief, or None if there is none."""
        if self.family == "dirichlet_multinomial":
            return max(estimates, key=lambda category: estimates[category].mean or 0, default=None)
        slopes = [feature for feature in self.known.get("features", ()) if feature != "intercept"]
        candidates = [FAMILIES[self.family].labels.headline_parameter, *slopes, *estimates]
        return next((candidate for candidate in candidates if candidate in estimates), None)

    def get_figure_parameter(self, headline_parameter: str) -> str | None:
        """Return the parameter of the default figure, or None if that shows all categories or hypotheses."""
        return None if self.family in ("dirichlet_multinomial", "hypotheses") else headline_parameter

    def describe_parameter(self, parameter: str) -> str:
        """Return a noun phrase for `parameter`, such as "the rate of falls"."""
        if parameter in self.display:
            return self.display[parameter]
        if self.family == "hypotheses":
            return f"the chance of “{parameter}”"
        if self.family == "dirichlet_multinomial":
            return f"the share of “{parameter}”"
        if self._is_named_by_user(parameter):
            return f"the {'coefficient' if 'features' in self.known else 'mean'} of “{parameter}”"
        noun = self.get_noun(parameter)
        fields = {"p": ["successes"], "rate": ["events"]}.get(parameter, ["values"])
        subject = next((self.display[field] for field in fields if field in self.display), None)
        return f"the {noun} of {subject}" if subject else f"the {noun}"

    def describe_value(self, parameter: str, value: str) -> str:
        """Return the clause that `parameter` has the formatted `value`."""
        if parameter == "p" and "p" not in self.display and self.display.keys() >= {"successes", "trials"}:
            return f"{self.display['successes']} are {value} of {self.display['trials']}"
        clause = f"{self.describe_parameter(parameter)} is {value}"
        if parameter == "rate" and "exposure" in self.display:
            return f"{clause} per unit of {self.display['exposure']}"
        return clause

    def describe_totals(self, totals: Mapping[str, Any]) -> str:
        """Return a phrase for the amount of data in `totals`, such as "8 deaths in 20 births"."""
        for numerator, denominator in (("successes", "trials"), ("events", "exposure")):
            if numerator in totals and denominator in totals:
                events = f"{format_quantity(totals[numerator])} {self.get_noun(numerator)}"
                size = format_quantity(totals[denominator])
                if denominator == "exposure" and denominator not in self.display:
                    return f"{events} in an exposure of {size}"
                return f"{events} in {size} {self.get_noun(denominator)}"
        if "n" in totals:
            return f"{format_quantity(totals['n'])} {'value' if totals['n'] == 1 else 'values'}"
        if isinstance(totals.get("counts"), dict):
            return format_inline(totals["counts"])
        return format_inline(dict(totals), digits=4)

    def describe_batch(self, batch: Mapping[str, Any]) -> str:
        """Return the data of `batch` as it was posted, with one line for each field that is a collection."""
        fields = {field: value for field, value in batch.items() if value is not None}
        has_collections = any(isinstance(value, list | dict) for value in fields.values())
        if not has_collections and fields.keys() in ({"successes", "trials"}, {"events", "exposure"}):
            return self.describe_totals(fields)
        lines = [f"{self.get_noun(field)}: {_format_posted(value)}" for field, value in fields.items()]
        return ("\n" if has_collections else ", ").join(lines)

    def _is_named_by_user(self, parameter: str) -> bool:
        """Return whether `parameter` is a feature or a dimension."""
        return parameter in (self.known.get("features") or self.known.get("dimensions") or ())


def _format_posted(value: Any, is_nested: bool = False) -> str:
    """Format the value of a batch field without rounding. A long collection ends with its length."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, list | dict):
        return value if isinstance(value, str) else format_exact(value)
    if isinstance(value, dict):
        items = [f"{label} {format_exact(number)}" for label, number in value.items()]
    else:
        items = [_format_posted(item, is_nested=True) for item in value]
    text = ", ".join(items[:_MAX_LISTED_ITEMS]) or "none"
    if len(items) > _MAX_LISTED_ITEMS:
        text += f", … ({len(items):,} in all)"
    return f"({text})" if is_nested else text
