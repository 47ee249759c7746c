"""The ranking question: units ordered by their estimates in a hierarchical model, with outliers flagged."""

from typing import NamedTuple

from msgspec.structs import replace

from beliefdb.ledger.read.views import BeliefSnapshot, get_shared_display
from beliefdb.ledger.serializers import to_json_object
from beliefdb.questions.priors import get_shared_family
from beliefdb.questions.schemas import Goal
from beliefdb.schemas.responses import Estimate, RankedUnit, RankingResponse
from beliefdb.stats.analysis import empirical_bayes
from beliefdb.stats.analysis.elicitation import compute_effective_sample_size
from beliefdb.stats.families.model import Model
from beliefdb.stats.hierarchical import outliers
from beliefdb.stats.hierarchical.funnel import Funnel
from beliefdb.stats.hierarchical.population import has_data
from beliefdb.stats.hierarchical.unit_models import UnitModel, fit_unit_model
from beliefdb.stats.numerics.exact_sums import round_statistics
from beliefdb.stats.numerics.precision_errors import translate_arithmetic_errors


class _UnitFit(NamedTuple):
    """The hierarchical model of the `snapshots` that have data. The other fields are in their order."""

    snapshots: list[BeliefSnapshot]
    population: UnitModel
    # The population without its outliers.
    reference: UnitModel
    surprises: list[float | None]
    false_discovery_rates: list[float | None]


@translate_arithmetic_errors()
def rank_beliefs(snapshots: list[BeliefSnapshot], goal: Goal, level: float) -> RankingResponse:
    """Fit one population to all units, and rank them by their posterior estimates in it.

    A unit without data has only the population's estimate, so it comes last and gets no rank.
    """
    unit_fit = _fit_units(snapshots)
    population = unit_fit.population
    family = get_shared_family(snapshots)
    prior, pooled = population.describe_population()
    model = Model(family, prior)

    estimates = population.estimate_units(population.units, level)
    rank_intervals = population.compute_rank_intervals(level)
    units = [
        replace(
            _build_unit(model, snapshot, estimates[index]),
            rank_interval=rank_intervals[index],
            surprise=unit_fit.surprises[index],
            false_discovery_rate=unit_fit.false_discovery_rates[index],
            unusual=_is_unusual(unit_fit.false_discovery_rates[index]),
        )
        for index, snapshot in enumerate(unit_fit.snapshots)
    ]
    units = _assign_ranks(units, goal)

    ranked_names = {unit.name for unit in units}
    empty_snapshots = [snapshot for snapshot in snapshots if snapshot.head.name not in ranked_names]
    if empty_snapshots:
        (new_unit_estimates,) = population.estimate_units([family.create_empty_statistics()], level)
        units += [
            _build_unit(model, snapshot, new_unit_estimates).with_explicit_nulls("rank_interval")
            for snapshot in empty_snapshots
        ]
    sample_size = compute_effective_sample_size(family, prior)
    return RankingResponse(
        family=family.name,
        prior=to_json_object(prior),
        effective_sample_size=sample_size.value,
        sample_size_definition=sample_size.definition,
        pooled=pooled,
        display=get_shared_display(snapshots),
        parameter=family.parameters[0],
        level=level,
        units=units,
    )


@translate_arithmetic_errors()
def compute_funnel(snapshots: list[BeliefSnapshot]) -> Funnel:
    """Return the contents of the funnel plot of the units that have data."""
    unit_fit = _fit_units(snapshots)
    return unit_fit.reference.build_funnel(
        {snapshot.head.name: snapshot.head.totals for snapshot in unit_fit.snapshots},
        [_is_unusual(rate) for rate in unit_fit.false_discovery_rates],
    )


def _fit_units(snapshots: list[BeliefSnapshot]) -> _UnitFit:
    """Fit the population of the `snapshots` that have data, and test each against the others.

    Decayed totals are not counts and have no sampling distribution, so they are not tested.
    """
    family = get_shared_family(snapshots)
    # Sorting makes the result independent of the order of the names in a request.
    snapshots = sorted(
        (snapshot for snapshot in snapshots if has_data(family, snapshot.head.totals)),
        key=lambda snapshot: snapshot.head.name,
    )
    population = fit_unit_model(family, [snapshot.head.totals for snapshot in snapshots])
    if any(snapshot.has_half_life for snapshot in snapshots):
        return _UnitFit(snapshots, population, population, [None] * len(snapshots), [None] * len(snapshots))
    surprises, reference = population.assess_units()
    rates = empirical_bayes.compute_false_discovery_rates(surprises)
    return _UnitFit(snapshots, population, reference, surprises, rates)


def _is_unusual(false_discovery_rate: float | None) -> bool | None:
    """Return whether a unit with `false_discovery_rate` is flagged, or None if it was not assessed."""
    if false_discovery_rate is None:
        return None
    return false_discovery_rate < outliers.MAX_FALSE_DISCOVERY_RATE


def _build_unit(model: Model, snapshot: BeliefSnapshot, estimates: dict[str, Estimate]) -> RankedUnit:
    """Return a unit with its raw and shrunk estimates, before it is ranked and assessed."""
    family, totals = model.family, snapshot.head.totals
    parameter, estimate = next(iter(estimates.items()))
    mle = family.compute_mle(totals, [parameter]).get(parameter)
    return RankedUnit(
        **snapshot.get_receipt_fields(),
        rank=None,
        raw=mle.value if mle else None,
        shrunk=estimate.median if estimate.mean is None else estimate.mean,
        totals=round_statistics(totals),
        posterior=to_json_object(family.compute_posterior(model.prior, totals)),
        proper=True,
        estimates=estimates,
        surprise=None,
        false_discovery_rate=None,
        unusual=None,
    )


def _assign_ranks(units: list[RankedUnit], goal: Goal) -> list[RankedUnit]:
    """Sort `units` from best to worst, and number them. Their rank intervals count from the lowest value."""
    ordered_units = sorted(units, key=lambda unit: unit.shrunk or 0.0, reverse=goal == "max")
    ranked_units = []
    for rank, unit in enumerate(ordered_units, 1):
        low, high = unit.rank_interval or (rank, rank)
        if goal == "max":
            low, high = len(units) + 1 - high, len(units) + 1 - low
        ranked_units.append(replace(unit, rank=rank, rank_interval=(min(low, rank), max(high, rank))))
    return ranked_units
