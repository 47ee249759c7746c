"""Selection of the priors and the future data that a figure shows, with their defaults."""

from contextlib import suppress

import msgspec
from msgspec.structs import replace

from beliefdb import limits
from beliefdb.errors import Invalid, Refusal, TooLarge
from beliefdb.stats.families.base import PredictionTarget
from beliefdb.stats.families.model import Model
from beliefdb.stats.numerics.exact_sums import Statistics

# The family's default of one trial would give a figure with only two bars.
_DEFAULT_TRIAL_COUNT = 20
_STORED_PRIOR_LABEL = "its own prior"
_JSON_PUNCTUATION = str.maketrans("", "", '{}":')


def complete_prediction_target(
    model: Model, totals: Statistics, target: PredictionTarget
) -> PredictionTarget:
    """Return `target` with defaults for `parameter` or `trials`, where the family accepts those fields."""
    fields = model.family.prediction_fields
    if "parameter" in fields and target.parameter is None:
        marginals = model.family.summarize_posterior(model.prior, totals).marginals
        return replace(target, parameter=next(iter(marginals)))
    if "trials" in fields and (target.category is not None or "category" not in fields):
        return replace(target, trials=target.trials or _DEFAULT_TRIAL_COUNT)
    return target


def build_preset_models(model: Model, totals: Statistics) -> dict[str, Model]:
    """Return `model` and a model for each preset prior that is valid for `totals`, by legend label."""
    family = model.family.get_base_family()
    models = {_STORED_PRIOR_LABEL: model}
    for preset in family.presets:
        with suppress(Invalid):
            models[preset] = _replace_prior(model, totals, family.get_preset_like(model.prior, preset))
    return models


def build_alternative_models(model: Model, totals: Statistics, priors: object) -> dict[str, Model]:
    """Return `model` and a model for each item of the user's list `priors`, by legend label."""
    if not isinstance(priors, list):
        raise Invalid('priors is not a list; expected JSON such as ["flat", {"alpha": 2, "beta": 2}]')
    if len(priors) > limits.MAX_PLOTTED_PRIORS:
        raise TooLarge(
            f"priors has {len(priors):,} items; the limit for a figure is {limits.MAX_PLOTTED_PRIORS}"
        )
    models = {_STORED_PRIOR_LABEL: model}
    for index, prior in enumerate(priors):
        prior_json = msgspec.json.format(msgspec.json.encode(prior), indent=0).decode()
        try:
            models[f"{index + 1}: {prior_json.translate(_JSON_PUNCTUATION)}"] = _replace_prior(
                model, totals, prior
            )
        except Refusal as error:
            raise error.with_context(f"priors[{index}]") from None
    return models


def _replace_prior(model: Model, totals: Statistics, prior: object) -> Model:
    """Return `model` with `prior`, or raise Invalid if `totals` are impossible under it."""
    new_model = model.with_prior(prior)
    new_model.family.validate_prior_revision(model.prior, new_model.prior, totals)
    return new_model
