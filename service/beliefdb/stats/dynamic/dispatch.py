"""Select the dynamic model's implementation for a family: that of a scalar family, or of a product."""

from collections.abc import Sequence

from beliefdb.stats.dynamic.fit import PeriodFit
from beliefdb.stats.dynamic.periods import Period
from beliefdb.stats.dynamic.product_fit import ProductFit
from beliefdb.stats.families import SEPARABLE_CLASSES
from beliefdb.stats.families.model import Model
from beliefdb.stats.families.product_base import ProductFamily

type DynamicFit = PeriodFit | ProductFit


def supports_dynamic_model(model: Model) -> bool:
    """Return whether the family of `model` is scalar, or a product of scalar families."""
    return isinstance(model.family.get_base_family(), SEPARABLE_CLASSES)


def create_fit(model: Model, periods: Sequence[Period]) -> DynamicFit:
    """Return the dynamic model of `periods`, which are in ascending order."""
    fit_class = ProductFit if isinstance(model.family.get_base_family(), ProductFamily) else PeriodFit
    return fit_class(model, periods)
