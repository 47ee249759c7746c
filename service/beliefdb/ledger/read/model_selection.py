"""Selection between the constant and the dynamic model, for statements about the present and the future."""

from msgspec.structs import replace

from beliefdb import limits
from beliefdb.errors import Invalid
from beliefdb.ledger.read.period_loader import PeriodLoader
from beliefdb.ledger.read.views import BeliefSnapshot
from beliefdb.schemas.query_parameters import ModelChoice
from beliefdb.stats.dynamic import supports_dynamic_model
from beliefdb.stats.families.model import Model

# Version 0 is the prior, so an earlier version has at most one period.
_MIN_VERSION_WITH_TWO_PERIODS = 2


def select_model(loader: PeriodLoader, snapshot: BeliefSnapshot, choice: ModelChoice) -> BeliefSnapshot:
    """Return `snapshot` with its dynamic fit if `choice` is "dynamic", or "auto" and the data needs it."""
    head = snapshot.head
    check_model_choice(head.model, choice, snapshot.has_half_life)
    if choice == "constant" or snapshot.has_half_life or not supports_dynamic_model(head.model):
        return snapshot
    if choice == "auto" and head.version < _MIN_VERSION_WITH_TWO_PERIODS:
        return snapshot
    fitted = loader.fit_series(head, snapshot.window, None, limits.MAX_PERIODS)
    if choice == "auto" and not fitted.fit.rejects_constant:
        return snapshot
    return replace(snapshot, dynamic=fitted)


def check_model_choice(model: Model, choice: ModelChoice, has_half_life: bool = False) -> None:
    """Raise Invalid if `choice` is "dynamic" and the family or the view does not allow it."""
    if choice != "dynamic":
        return
    if not supports_dynamic_model(model):
        raise Invalid(f'model is "dynamic", which {model.family.name} does not support; expected "constant"')
    if has_half_life:
        raise Invalid('model is "dynamic", which estimates how fast data ages; expected no half_life')
