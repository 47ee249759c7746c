"""Reduce a belief's totals to the `SampleSummary` of one parameter, without its prior."""

from beliefdb.stats.analysis.sequential_test import SampleSummary
from beliefdb.stats.families import AnyFamily
from beliefdb.stats.families.mixable_base import MixableFamily
from beliefdb.stats.families.scalar_base import ScalarFamily
from beliefdb.stats.numerics.exact_sums import Statistics
from beliefdb.stats.numerics.fraction import Fraction


def summarize_sample(family: AnyFamily, totals: Statistics, parameter: str) -> SampleSummary | None:
    """Return the summary of `parameter`, or None if `totals` do not determine it.

    The default is the maximum-likelihood estimate with its standard error. The other cases have a size that
    differs from their count of events, or a variance that relies less on the model.
    """
    estimates = family.compute_mle(totals, [parameter])
    n = float(family.count_observations(totals))
    match family.name, parameter:
        case "beta_binomial", _ if n:
            return SampleSummary.from_proportion(float(totals["successes"]), n)
        case "dirichlet_multinomial", _ if n:
            return SampleSummary.from_proportion(float(totals["counts"].get(parameter, 0)), n)
        case "gamma_poisson", _ if totals["exposure"]:
            return SampleSummary.from_rate(n, float(totals["exposure"]))
        case "lognormal", "mean" if n:
            return SampleSummary.from_log_moments(n, estimates["log_mean"].value, estimates["log_sd"].value)
        case "delta_lognormal", "mean" if n:
            mean = Fraction(totals["value_sum"]) / totals["n"]
            variance = Fraction(totals["value_sum_of_squares"]) / totals["n"] - mean**2
            log_sd = estimates["log_sd"].value if "log_sd" in estimates else 0.0
            return SampleSummary.from_amounts(
                n, float(mean), float(variance), float(totals["nonzero"]), log_sd
            )
        case "delta_lognormal", "nonzero_probability" if n:
            return SampleSummary.from_proportion(float(totals["nonzero"]), n)
        case "delta_lognormal", _:
            n = float(totals["nonzero"])
    if parameter not in estimates or not n:
        return None
    value, standard_error = estimates[parameter]
    variance = standard_error * standard_error
    if family.name == "linear_regression":
        # Each coefficient takes one degree of freedom from the residuals.
        residual_count = n - len(family.known.features)
        if residual_count <= 0:
            return None
        variance, n = variance * n / residual_count, residual_count
    return SampleSummary(value, variance, n, n, n)


def is_spread_parameter(family: AnyFamily, parameter: str) -> bool:
    """Return whether `parameter` is a spread around an unknown mean, whose error depends on kurtosis."""
    base = family.get_base_family()
    if base.name == "linear_regression":
        return parameter not in base.known.features
    if isinstance(base, ScalarFamily):
        return parameter in base.spread_parameters
    return isinstance(base, MixableFamily) and parameter == "log_sd"


def is_logarithmic_parameter(family: AnyFamily, parameter: str) -> bool:
    """Return whether `parameter` is a logarithm, to which a change of unit adds a constant."""
    return isinstance(family.get_base_family(), MixableFamily) and parameter == "log_mean"
