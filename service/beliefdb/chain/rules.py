"""Select the formulas under which an entry was written, from the version number in its field `rules`.

To change a formula, register a subclass of the family that overrides it and has a higher `rules`. The base
class keeps the earlier formula, and replay finds it here.
"""

import msgspec

from beliefdb.errors import Invalid
from beliefdb.stats.families import AnyFamily, get_family_class, select_family_for_prior
from beliefdb.stats.families.model import Model


def get_model_with_rules(model: Model, rules: int) -> Model:
    """Return a model with the constants and the prior of `model`, and with version `rules` of its formulas.

    Raise Invalid if this release does not know that version.
    """
    if model.family.rules == rules:
        return model
    base_family = _find_family_class(model.family.name, rules)(msgspec.json.decode(model.known_json))
    base_family.rules = rules
    prior = msgspec.json.decode(model.prior_json)
    family = select_family_for_prior(base_family, prior)
    return Model(family, family.parse_prior(prior))


def _find_family_class(name: str, rules: int) -> type[AnyFamily]:
    """Return the class of family `name` that has version `rules`, or else the next higher version."""
    current_class = get_family_class(name)
    if not 1 <= rules <= current_class.rules:
        raise Invalid(f"rules is {rules}; expected 1 to {current_class.rules}, which this release knows")
    candidates: list[type[AnyFamily]] = [
        family_class
        for family_class in current_class.mro()
        if getattr(family_class, "name", None) == name and getattr(family_class, "rules", 0) >= rules
    ]
    return min(candidates, key=lambda family_class: family_class.rules)
