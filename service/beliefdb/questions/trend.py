"""The trend question: each period's data against its prediction, with the estimated level."""

from collections.abc import Iterator

from msgspec.structs import replace

from beliefdb import limits
from beliefdb.chain.view import Window
from beliefdb.errors import Invalid
from beliefdb.ledger.read.period_loader import PeriodLoader
from beliefdb.ledger.read.views import BeliefSnapshot, get_shared_display
from beliefdb.questions.schemas import TrendQuery
from beliefdb.schemas.responses import CurrentEstimate, PeriodEstimate, TrendPeriod, TrendResponse
from beliefdb.stats.analysis.estimates import compute_interval
from beliefdb.stats.distributions import Continuous
from beliefdb.stats.dynamic import Period, PeriodSummary, supports_dynamic_model
from beliefdb.stats.families.model import Model
from beliefdb.stats.numerics import exact_sums
from beliefdb.stats.numerics.exact_sums import Statistics
from beliefdb.stats.numerics.fraction import Fraction
from beliefdb.stats.numerics.precision_errors import translate_arithmetic_errors
from beliefdb.validation import timestamps


@translate_arithmetic_errors()
def compute_trend(loader: PeriodLoader, snapshot: BeliefSnapshot, query: TrendQuery) -> TrendResponse:
    """Return the periods of `snapshot` by `query.period`, and the current level of its first parameter."""
    head, window = snapshot.head, snapshot.window
    choice, unit, level = query.model, query.period, query.level
    if not supports_dynamic_model(head.model):
        raise Invalid(
            f"family is {head.model.family.name}; a trend needs a scalar family, such as beta_binomial"
        )
    if window and window.half_life:
        series = loader.load_series(head, replace(window, half_life=None), unit, limits.MAX_PERIODS)
        summaries = list(_summarize_decayed_periods(head.model, series.periods, window, level))
        log_bayes_factor = None
    else:
        fitted = loader.fit_series(head, window, unit, limits.MAX_PERIODS)
        is_dynamic = choice == "dynamic" or (choice == "auto" and fitted.fit.rejects_constant)
        snapshot = replace(snapshot, dynamic=fitted if is_dynamic else None)
        series, log_bayes_factor = fitted.series, fitted.fit.log_bayes_factor
        summaries = fitted.fit.summarize_periods(level, is_dynamic)
    parameter, marginal = _get_first_marginal(*snapshot.get_current_state())
    return TrendResponse(
        **snapshot.get_receipt_fields(),
        model=snapshot.model_name,
        log_bayes_factor=log_bayes_factor,
        display=get_shared_display([snapshot]),
        parameter=parameter,
        level=level,
        period=series.unit,
        current=_estimate_current_level(marginal, level),
        periods=[_serialize_period(*pair) for pair in zip(series.periods, summaries, strict=True)],
    )


def _get_first_marginal(model: Model, totals: Statistics) -> tuple[str, Continuous | None]:
    """Return the name and the marginal of the first parameter. The marginal is None if it is improper."""
    return next(iter(model.family.summarize_posterior(model.prior, totals).marginals.items()))


def _estimate_current_level(marginal: Continuous | None, level: float) -> CurrentEstimate:
    """Summarize `marginal`, without the mode, whose search is slow for a mixture of many filters."""
    if marginal is None:
        return CurrentEstimate(mean=None, median=None, sd=None, interval=None)
    interval = compute_interval(marginal, level)
    return CurrentEstimate(
        mean=marginal.mean(), median=marginal.quantile(0.5), sd=marginal.sd(), interval=interval
    )


def _summarize_decayed_periods(
    model: Model, periods: list[Period], window: Window, level: float
) -> Iterator[PeriodSummary]:
    """Yield the posterior after each period, with earlier periods decayed by their age at its start.

    Decayed totals have no sampling distribution, so there is no predictive interval and no surprise.
    """
    weights, _ = window.compute_weights([period.start for period in periods]) if periods else ([], 1)
    weighted_totals = model.family.create_empty_statistics()
    for (_, statistics), weight in zip(periods, weights, strict=True):
        exact_sums.add_in_place(weighted_totals, exact_sums.scale_statistics(statistics, weight))
        totals = exact_sums.scale_statistics(weighted_totals, Fraction(1, weight))
        parameter, marginal = _get_first_marginal(model, totals)
        mle = model.family.compute_mle(statistics, [parameter]).get(parameter)
        mean, interval = (marginal.mean(), compute_interval(marginal, level)) if marginal else (None, None)
        yield PeriodSummary(mle.value if mle else None, mean, interval, None, None)


def _serialize_period(period: Period, summary: PeriodSummary) -> TrendPeriod:
    """Return the response item for one period."""
    return TrendPeriod(
        observed_at=timestamps.from_microseconds(period.start),
        totals=exact_sums.round_statistics(period.statistics),
        mle=summary.mle,
        estimate=PeriodEstimate(mean=summary.mean, interval=summary.interval),
        predictive_interval=summary.predictive_interval,
        surprise=summary.surprise,
    )
