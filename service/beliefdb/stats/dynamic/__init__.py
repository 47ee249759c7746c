"""The dynamic model: a scalar family's first parameter drifts over time and varies between periods."""

from beliefdb.stats.dynamic.change_point import find_dispersed_change_point
from beliefdb.stats.dynamic.dispatch import DynamicFit, create_fit, supports_dynamic_model
from beliefdb.stats.dynamic.fit import PeriodFit
from beliefdb.stats.dynamic.periods import Period, PeriodSummary

__all__ = [
    "DynamicFit",
    "Period",
    "PeriodFit",
    "PeriodSummary",
    "create_fit",
    "find_dispersed_change_point",
    "supports_dynamic_model",
]
